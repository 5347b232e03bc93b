"""Compiled inner loops. Arrays only."""
