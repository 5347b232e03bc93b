"""Kinship matrices and principal components. Arrays only."""
