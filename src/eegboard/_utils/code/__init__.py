"""Analysis, hashing and loading of Python code, and the data files that it reads."""
