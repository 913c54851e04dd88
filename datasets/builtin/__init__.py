"""The public datasets that eegboard downloads and reads."""
