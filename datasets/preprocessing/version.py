"""The declared version of the reading, filtering and cutting that all datasets share."""

PREPROCESSING_VERSION = 3  # increment it when the trials of a given recording are meant to change
