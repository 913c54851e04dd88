"""The shared trainer. Importing this package does not import torch."""
