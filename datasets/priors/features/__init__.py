"""Computation of priors from videos, images, texts and sounds. These modules need the `features` extra."""
