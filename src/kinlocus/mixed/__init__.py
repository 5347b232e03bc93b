"""The mixed model: null fit, scan and posteriors. Arrays only."""
