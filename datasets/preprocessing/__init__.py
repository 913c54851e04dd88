"""Channel selection, filtering and screening of recordings."""
