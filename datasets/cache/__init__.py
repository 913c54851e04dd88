"""Preprocessed trials on disk."""
