"""Templates of the files that `eegboard init` writes."""
