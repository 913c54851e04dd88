"""Checkpoints in the layout of braindecode's `save_pretrained`, from a directory or the Hugging Face Hub."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from eegboard._utils.errors import InputError
from eegboard.methods.contract import get_signature
from eegboard.methods.zoo.foundation.weight_files import CONFIG_FILE_NAME, WEIGHT_FILE_NAMES, resolve_weight_file

HEAD_PREFIX = "final_layer."
MAX_LISTED_NAMES = 3


@dataclass(frozen=True)
class Checkpoint:
    """A network's constructor arguments and its weights, without those of its classification head.

    Attributes
    ----------
    source : str
        The directory or the repository that it came from.
    config : dict
    tensors : dict of str to Tensor
    """

    source: str
    config: dict[str, Any]
    tensors: dict[str, Tensor]

    def get_tensor(self, name: str) -> Tensor:
        """Return the tensor `name`, or raise `InputError`."""
        if name not in self.tensors:
            raise InputError(f"weights={self.source} does not match the network: the tensor {name} is missing.")
        return self.tensors[name]

    def build_network(self, network_type: Any, tensors: Mapping[str, Tensor], **sizes: float) -> nn.Module:
        """Return a braindecode network without its head, in which every weight is loaded.

        Parameters
        ----------
        network_type : type
        tensors : mapping of str to Tensor
            The checkpoint's tensors, after any selection of rows for the task's channels or length.
        **sizes
            The `n_chans`, `n_times` and `sfreq` (Hz) of its input.

        Raises
        ------
        InputError
            If a tensor is missing, is not used, or has another shape.
        """
        accepted_names = get_signature(network_type).parameters
        config = {name: value for name, value in self.config.items() if name in accepted_names}
        config |= {"chs_info": None, "input_window_seconds": None, "n_outputs": 1, **sizes}
        mismatch = f"weights={self.source} does not match {network_type.__name__}"
        try:
            with warnings.catch_warnings(action="ignore"):
                network = network_type.from_config(config)
            network.final_layer = nn.Identity()
            unmatched = network.load_state_dict(tensors, strict=False)
        except (RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{mismatch}: {str(error)[:400]}") from error
        causes = [
            f"{len(names)} tensors are {kind}, such as {', '.join(names[:MAX_LISTED_NAMES])}"
            for kind, names in (("missing", unmatched.missing_keys), ("not used", unmatched.unexpected_keys))
            if names
        ]
        if causes:
            raise InputError(f"{mismatch}: {'; '.join(causes)}.")
        return network


def load_checkpoint(source: str) -> Checkpoint:
    """Read the checkpoint `source`: a directory, the weight file in a directory, or else a Hub repository.

    Raises
    ------
    InputError
        If the checkpoint cannot be downloaded or read.
    """
    from safetensors.torch import load_file

    path = Path(source).expanduser()
    weight_path = Path(resolve_weight_file(path if path.exists() else _download_repository(source)))
    config_path = weight_path.parent / CONFIG_FILE_NAME
    if not (weight_path.is_file() and config_path.is_file()):
        raise InputError(f"weights={source} must hold {CONFIG_FILE_NAME}, and {' or '.join(WEIGHT_FILE_NAMES)}.")
    try:
        config = dict(json.loads(config_path.read_bytes()))
        if weight_path.suffix == ".safetensors":
            tensors = load_file(weight_path)
        else:
            tensors = torch.load(weight_path, map_location="cpu", weights_only=True)
        encoder_tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith(HEAD_PREFIX)}
    except Exception as error:  # each format has exception types of its own
        raise InputError(f"weights={source} cannot be read: {type(error).__name__}: {str(error)[:200]}") from error
    return Checkpoint(source, config, encoder_tensors)


def _download_repository(repository: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, allow_patterns=[CONFIG_FILE_NAME, *WEIGHT_FILE_NAMES]))
    except Exception as error:  # the client raises the exceptions of its HTTP library too
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"weights={repository} is not a directory, and cannot be downloaded from the Hugging Face Hub "
            f"({type(error).__name__}: {cause}). Name a directory that holds the checkpoint with --set weights=DIR."
        ) from error
