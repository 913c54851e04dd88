"""Submissions and boards: `check`, `submit`, `verify`, `rerun` and `init`."""
