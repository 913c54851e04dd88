"""Adapters from users' files, estimators, torch modules and MOABB pipelines to methods."""
