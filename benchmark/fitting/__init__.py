"""Steps that wrap the fit of any method: the search for its settings, and its adaptation to a new subject."""
