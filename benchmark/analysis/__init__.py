"""Metrics, statistics and the geometry of embeddings."""
