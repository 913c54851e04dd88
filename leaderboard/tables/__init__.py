"""Rankings, comparisons and exports of results."""
