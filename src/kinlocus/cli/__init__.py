"""The command line: options in, one call, a summary out."""
