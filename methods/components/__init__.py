"""Functions that several built-in methods share."""
