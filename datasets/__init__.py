"""Recordings become trials here, and videos, images, text and audio become priors."""
