"""Batches of scaled trials for a network, with mirroring and segment-and-recombine augmentation."""

from functools import cached_property

import torch
from torch import Tensor

from eegboard.methods.training.accelerated.moments import TRIALS_PER_CHUNK, compute_lag_sums, register_lag_sums


class BatchBuilder:
    """Gathers batches on the device of the trials, without reading any value back to the host.

    Parameters
    ----------
    X : Tensor of shape (trial, channel, time)
        The trials, in µV.
    y : Tensor of shape (trial,)
        The class index of each trial.
    scale : float
        The factor applied to each batch, in 1/µV.
    donor_indices : Tensor of shape (donor,)
        The trials from which augmentation may copy segments. They must not include validation trials.
    segment_count : int
        Number of segments in a recombined trial.
    mirror_permutations : (Tensor of shape (channel,), Tensor of shape (class,)), optional
        The permutations of channels and of class indices under a left-right reflection of the head.
    """

    def __init__(
        self,
        X: Tensor,
        y: Tensor,
        scale: float,
        donor_indices: Tensor,
        segment_count: int,
        mirror_permutations: tuple[Tensor, Tensor] | None = None,
    ) -> None:
        self.mirror_permutations = mirror_permutations
        self.X = X.contiguous()
        self.y = y
        self.scale = scale
        self.segment_count = min(segment_count, X.shape[-1])
        self.donors_by_class = donor_indices[y[donor_indices].argsort(stable=True)]
        self.class_sizes = torch.bincount(y[donor_indices], minlength=int(y.max()) + 1)
        self.class_offsets = self.class_sizes.cumsum(0) - self.class_sizes

    def __call__(self, indices: Tensor, augment: bool = False, mirror: bool = False) -> tuple[Tensor, Tensor]:
        """Build a batch.

        Parameters
        ----------
        indices : Tensor of shape (index,)
            The trials to gather.
        augment : bool
            Append, for each trial, one that is recombined from trials of its class. This doubles the batch size.
        mirror : bool
            Reflect each gathered trial and its class with probability 1/2, if there are `mirror_permutations`.

        Returns
        -------
        batch : Tensor of shape (batch, channel, time)
        labels : Tensor of shape (batch,)
        """
        trial_count = len(indices)
        labels = self.y[indices].repeat(2 if augment else 1)
        batch = self.X.new_empty(len(labels), *self.X.shape[1:])
        recombined = batch[trial_count:]
        if augment:
            self._recombine_segments(labels[:trial_count], recombined)
        if mirror and self.mirror_permutations:
            self._gather_mirrored_trials(indices, self.mirror_permutations, batch[:trial_count], labels[:trial_count])
        else:
            torch.index_select(self.X, 0, indices, out=batch[:trial_count])
        batch.mul_(self.scale)

        def sum_batch_lags() -> Tensor:
            lag_sums = self._trial_lag_sums[indices].sum(0)
            return lag_sums + compute_lag_sums(recombined).sum(0) if augment else lag_sums

        if batch.is_cpu:
            register_lag_sums(batch, sum_batch_lags)
        return batch, labels

    @cached_property
    def _trial_lag_sums(self) -> Tensor:
        return torch.cat([compute_lag_sums(trials * self.scale) for trials in self.X.split(TRIALS_PER_CHUNK)])

    def _gather_mirrored_trials(
        self, indices: Tensor, permutations: tuple[Tensor, Tensor], output: Tensor, labels: Tensor
    ) -> None:
        """Fill `output`, and update `labels` in place. A permutation of channels does not change the lag sums."""
        channel_permutation, class_permutation = permutations
        channel_count = len(channel_permutation)
        is_mirrored = torch.rand(len(indices), device=indices.device) < 0.5
        identity = torch.arange(channel_count, device=indices.device)
        rows = indices[:, None] * channel_count + torch.where(is_mirrored[:, None], channel_permutation, identity)
        torch.index_select(self.X.flatten(0, 1), 0, rows.flatten(), out=output.flatten(0, 1))
        labels.copy_(torch.where(is_mirrored, class_permutation[labels], labels))

    def _recombine_segments(self, labels: Tensor, output: Tensor) -> None:
        """Fill each segment of `output` with the same time span of a random donor of the same class."""
        draws = torch.rand(self.segment_count, len(labels), device=labels.device) * self.class_sizes[labels]
        segment_donors = self.donors_by_class[self.class_offsets[labels] + draws.long()]
        sources = self.X.tensor_split(self.segment_count, dim=-1)
        targets = output.tensor_split(self.segment_count, dim=-1)
        for source, donor_indices, target in zip(sources, segment_donors, targets, strict=True):
            target.copy_(source[donor_indices])
