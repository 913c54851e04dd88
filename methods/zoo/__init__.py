"""The built-in methods.

The registry imports every direct child of this package and registers each `Method` in its namespace. Those modules
therefore import scikit-learn, pyRiemann and torch inside functions.
"""
