"""A network as a paper might publish it: its own argument names, a 4-dimensional input and a tuple for output."""

from torch import nn


class PaperNet(nn.Module):
    """Spatial filters, log power and a linear classifier."""

    def __init__(self, num_classes, Chans, filters=8, dropout=0.25):
        super().__init__()
        self.temporal = nn.Conv2d(1, 1, (1, 9), bias=False)
        self.spatial = nn.Conv2d(1, filters, (Chans, 1), bias=False)
        self.classifier = nn.Sequential(nn.BatchNorm1d(filters), nn.Dropout(dropout), nn.Linear(filters, num_classes))

    def forward(self, x):  # (batch, 1, channel, time)
        features = self.temporal(self.spatial(x).transpose(1, 2)).square().mean(dim=(1, 3)).add(1e-6).log()
        return features, self.classifier(features)
