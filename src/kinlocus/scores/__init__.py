"""Score tests from summary statistics. Arrays only."""
