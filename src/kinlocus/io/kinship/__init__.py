"""Kinship matrices as other programs and this one store them."""
