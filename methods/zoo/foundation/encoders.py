"""The pretrained encoders, each with the conversion of trials to the input that its weights expect."""

from collections.abc import Sequence

import torch
from braindecode.models import BIOT, CBraMod, Labram
from braindecode.models.biot import BIOT_CHANNEL_ORDER
from braindecode.models.labram import LABRAM_CHANNEL_ORDER
from torch import Tensor, nn

from eegboard._utils.errors import NotApplicable
from eegboard.methods.zoo.foundation.checkpoint import load_checkpoint

SAMPLES_PER_SECOND = 200
INPUT_UNIT_MICROVOLTS = 100.0  # CBraMod and LaBraM
BIOT_QUANTILE = 0.95
BIOT_HOP_SAMPLES = 100
ELECTRODE_SYNONYMS = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8", "M1": "A1", "M2": "A2"}


class Encoder(nn.Module):
    """Maps trials (batch, channel, time), in µV at 200 Hz, to tokens (batch, token, feature).

    Subclasses take the directory or repository of the weights, the channel names, and the samples in a trial. They
    raise `NotApplicable` for trials that they cannot encode, before they read any weights.

    Attributes
    ----------
    sample_count : int
        The number of leading samples that it encodes.
    notes : list of str
        What it leaves out of the trials.
    """

    def __init__(self, sample_count: int, step_samples: int = SAMPLES_PER_SECOND) -> None:
        super().__init__()
        if sample_count < SAMPLES_PER_SECOND:
            raise NotApplicable(f"It needs trials of at least 1 s, got {sample_count / SAMPLES_PER_SECOND:g} s.")
        self.sample_count = sample_count - sample_count % step_samples
        self.notes: list[str] = []
        if self.sample_count < sample_count:
            self.notes.append(f"uses the first {self.sample_count / SAMPLES_PER_SECOND:g} s of each trial")


class CBraModEncoder(Encoder):
    """CBraMod, which takes any channels and gives a token for each channel and second."""

    def __init__(self, weights: str, channels: Sequence[str], sample_count: int) -> None:
        super().__init__(sample_count)
        checkpoint = load_checkpoint(weights)
        self.network = checkpoint.build_network(
            CBraMod, checkpoint.tensors, n_chans=len(channels), n_times=self.sample_count, sfreq=SAMPLES_PER_SECOND
        )

    def forward(self, X: Tensor) -> Tensor:
        """Return the tokens of `X`."""
        patches = self.network(X[..., : self.sample_count] / INPUT_UNIT_MICROVOLTS, return_features=True)["features"]
        return patches.flatten(1, 2)


class LabramEncoder(Encoder):
    """LaBraM, which takes the channels that it has a position embedding for and gives a token for each second."""

    channel_indices: Tensor
    position_indices: Tensor

    def __init__(self, weights: str, channels: Sequence[str], sample_count: int) -> None:
        super().__init__(sample_count)
        known_names = [name.upper() for name in LABRAM_CHANNEL_ORDER]
        channel_indices = [index for index, name in enumerate(channels) if name.upper() in known_names]
        if not channel_indices:
            raise NotApplicable(f"LaBraM needs channels with 10-10 names, such as Cz, got {', '.join(channels[:5])}.")
        if len(channel_indices) < len(channels):
            self.notes.append(f"uses {len(channel_indices)} of {len(channels)} channels")
        position_indices = [1 + known_names.index(channels[index].upper()) for index in channel_indices]
        self.register_buffer("channel_indices", torch.tensor(channel_indices))
        self.register_buffer("position_indices", torch.tensor([0, *position_indices]))  # 0 is the class token

        checkpoint = load_checkpoint(weights)
        time_embedding = checkpoint.get_tensor("temporal_embedding")  # one row more than the seconds that it covers
        second_count, max_second_count = self.sample_count // SAMPLES_PER_SECOND, time_embedding.shape[1] - 1
        if second_count > max_second_count:
            raise NotApplicable(f"LaBraM's weights cover trials of at most {max_second_count} s, got {second_count} s.")
        tensors = checkpoint.tensors | {"temporal_embedding": time_embedding[:, : second_count + 1]}
        self.network = checkpoint.build_network(
            Labram, tensors, n_chans=len(channel_indices), n_times=self.sample_count, sfreq=SAMPLES_PER_SECOND
        )

    def forward(self, X: Tensor) -> Tensor:
        """Return the tokens of `X`, without the class token."""
        X = X[:, self.channel_indices, : self.sample_count] / INPUT_UNIT_MICROVOLTS
        return self.network.forward_features(X, self.position_indices, return_patch_tokens=True)  # type: ignore[operator]


class BiotEncoder(Encoder):
    """BIOT, which takes those of its bipolar channels that the trials give and returns a single token."""

    derivations: Tensor

    def __init__(self, weights: str, channels: Sequence[str], sample_count: int) -> None:
        super().__init__(sample_count, BIOT_HOP_SAMPLES)
        derivations = compute_bipolar_derivations(channels)
        _check_derivations(derivations)
        checkpoint = load_checkpoint(weights)
        channel_tokens = checkpoint.get_tensor("encoder.channel_tokens.weight")
        derivations = derivations[: len(channel_tokens)]  # some checkpoints lack the last two
        _check_derivations(derivations)
        token_indices = derivations.any(dim=1).nonzero()[:, 0]
        if len(token_indices) < len(derivations):
            self.notes.append(f"uses {len(token_indices)} of BIOT's {len(derivations)} bipolar channels")
        self.register_buffer("derivations", derivations[token_indices])

        tensors = checkpoint.tensors | {"encoder.channel_tokens.weight": channel_tokens[token_indices]}
        tensors.pop("encoder.index", None)  # the numbers 0, 1, 2, ..., which earlier releases of braindecode saved
        self.network = checkpoint.build_network(
            BIOT, tensors, n_chans=len(token_indices), n_times=self.sample_count, sfreq=SAMPLES_PER_SECOND
        )

    def forward(self, X: Tensor) -> Tensor:
        """Return the token of `X`. Each bipolar channel is divided by the 95th percentile of its magnitude."""
        X = self.derivations @ X[..., : self.sample_count]
        amplitudes = X.abs().float().quantile(BIOT_QUANTILE, dim=-1, keepdim=True)
        return self.network(X / (amplitudes + 1e-8), return_features=True)["features"].unsqueeze(1)


ENCODER_TYPES = {"cbramod": CBraModEncoder, "labram": LabramEncoder, "biot": BiotEncoder}


def compute_bipolar_derivations(channels: Sequence[str]) -> Tensor:
    """Return the matrix (18, channel) from `channels` to BIOT's bipolar channels. An unavailable row is zero."""
    names = ["-".join(ELECTRODE_SYNONYMS.get(part, part) for part in name.upper().split("-")) for name in channels]
    derivations = torch.zeros(len(BIOT_CHANNEL_ORDER), len(channels))
    for row, bipolar_name in zip(derivations, BIOT_CHANNEL_ORDER, strict=True):
        anode, cathode = bipolar_name.split("-")
        if bipolar_name in names:
            row[names.index(bipolar_name)] = 1
        elif anode in names and cathode in names:
            row[names.index(anode)] = 1
            row[names.index(cathode)] = -1
    return derivations


def _check_derivations(derivations: Tensor) -> None:
    if not derivations.any():
        bipolar_names = ", ".join(BIOT_CHANNEL_ORDER[: len(derivations)])
        raise NotApplicable(f"BIOT needs both electrodes of at least one of its bipolar channels: {bipolar_names}.")
