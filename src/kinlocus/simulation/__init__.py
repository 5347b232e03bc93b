"""Data with known truth. Arrays only."""
