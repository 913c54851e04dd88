"""The bottom layer: errors, atomic files, hashing, terminal output and libraries' private names."""
