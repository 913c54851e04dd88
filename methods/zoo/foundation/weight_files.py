"""The files of a checkpoint. Importing this module does not import torch."""

from pathlib import Path

CONFIG_FILE_NAME = "config.json"
WEIGHT_FILE_NAMES = ("model.safetensors", "pytorch_model.bin")


def resolve_weight_file(source: str | Path) -> str:
    """Return the path of the weight file if `source` is a checkpoint's directory, and otherwise `source`.

    The content of a file that a setting names is part of a result's identity, so replaced weights reuse no fold.
    """
    paths = [Path(source).expanduser() / name for name in WEIGHT_FILE_NAMES]
    return str(next(filter(Path.is_file, paths), source))
