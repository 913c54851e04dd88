"""Resolution of names to experiments, with their cache keys and versions."""
