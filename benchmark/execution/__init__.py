"""Fitting, adaptation and prediction of folds, in worker processes or on Dask."""
