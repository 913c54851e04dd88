"""The method contract, the registry, the shared trainer and the built-in methods."""
