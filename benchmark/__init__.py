"""Protocols, metrics, the runner, results, and the checks on them."""
