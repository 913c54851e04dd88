"""The declared version of the shared trainer. It has its own module so that reading it does not import torch."""

TRAINER_VERSION = 3  # increment it when the scores of networks on the shared trainer are meant to change
