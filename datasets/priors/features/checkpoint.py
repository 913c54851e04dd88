"""Pretrained models, located by hub name or directory and pinned to a revision."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eegboard._utils.errors import InputError
from eegboard._utils.hashing import compute_file_hash, compute_hash

OPTIONAL_WEIGHT_PREFIXES = ("pooler.", "masked_spec_embed")


@dataclass(frozen=True)
class Checkpoint:
    """A specific version of a pretrained model.

    Attributes
    ----------
    name : str
        The hub name, or the name of the local directory.
    revision : str
        The hub's commit, or a hash of the local files.
    directory : Path or None
        The local directory, or None for a model on the hub.
    """

    name: str
    revision: str
    directory: Path | None = None

    def load_component(self, loader_class: Any, **options: Any) -> Any:
        """Return `loader_class.from_pretrained` of this checkpoint: a configuration, processor, tokenizer or model."""
        location = str(self.directory or self.name)
        revision = "main" if self.directory else self.revision
        with translate_load_errors(self.name):
            return loader_class.from_pretrained(location, revision=revision, trust_remote_code=False, **options)

    def load_model(self, loader_class: Any, device: str, **options: Any) -> Any:
        """Return the frozen float32 model on `device`, which may be "auto".

        Raises
        ------
        InputError
            If weights are missing, since transformers would initialize them randomly.
        """
        import torch

        model, loading_info = self.load_component(
            loader_class, dtype=torch.float32, output_loading_info=True, **options
        )
        missing_keys = sorted(loading_info["missing_keys"])
        required_keys = [key for key in missing_keys if not key.startswith(OPTIONAL_WEIGHT_PREFIXES)]
        if required_keys:
            raise InputError(
                f"The model {self.name} lacks {len(required_keys)} of its weights, such as {required_keys[0]}."
            )
        if any(key.startswith("pooler.") for key in missing_keys):
            model.pooler = None
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        return model.eval().requires_grad_(False).to(device)


def find_checkpoint(source: str) -> Checkpoint:
    """Resolve `source`, which is a local directory or a Hugging Face hub model as NAME or NAME@REVISION."""
    from huggingface_hub import hf_hub_download

    directory = Path(source).expanduser().resolve()
    if directory.is_dir():
        if not (directory / "config.json").is_file():
            raise InputError(f"{source} is not a model directory: it has no config.json.")
        file_hashes = {path.name: compute_file_hash(path) for path in directory.iterdir() if path.is_file()}
        return Checkpoint(directory.name, compute_hash(file_hashes), directory)
    name, _, revision = source.partition("@")
    with translate_load_errors(source):
        config_path = Path(hf_hub_download(name, "config.json", revision=revision or None))
    return Checkpoint(name, config_path.parent.name)  # the hub's cache names each snapshot after its commit


@contextmanager
def translate_load_errors(model_name: str) -> Iterator[None]:
    """Convert any exception to an `InputError` that names `model_name`."""
    try:
        yield
    except Exception as error:  # the hub client, safetensors and ONNX Runtime share no other base class
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The model {model_name} cannot be loaded from a directory or from the hub: {cause}"
        ) from error
