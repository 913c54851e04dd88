"""Generators of simulated EEG."""
