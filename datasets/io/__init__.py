"""Readers of a lab's own data: directories of recordings, MNE Epochs and arrays."""
