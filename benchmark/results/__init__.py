"""The result format, its files and its MLflow view."""
