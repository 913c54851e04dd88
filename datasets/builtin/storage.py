"""Where the built-in datasets' recordings are stored, and how much of each is there. Nothing is downloaded."""

from pathlib import Path

from eegboard.datasets.builtin import eegmat, muse_p300, ssvep_exo
from eegboard.datasets.builtin.downloads import get_data_directory

# MNE's dataset key, the relative directory and the file pattern, by prefix of the dataset's name.
LOCATIONS = {
    "eegmmi": ("EEGBCI", "MNE-eegbci-data", "*.edf"),
    "bcic-2a": ("BNCI", "MNE-bnci-data", "A0*.mat"),
    "bcic-2b": ("BNCI", "MNE-bnci-data", "B0*.mat"),
    "things": ("THINGS", "things-eeg2", "*"),
    **{
        name: (module.MANIFEST.dataset_key, module.MANIFEST.local_directory, "*")
        for name, module in (("eegmat", eegmat), ("muse-p300", muse_p300), ("ssvep-exo", ssvep_exo))
    },
}


def measure_stored_files(dataset_name: str) -> tuple[Path, int] | None:
    """Return the directory of a dataset's recordings and the bytes in it, or None for a simulated dataset."""
    for prefix, (dataset_key, relative_directory, pattern) in LOCATIONS.items():
        if dataset_name.startswith(prefix):
            directory = get_data_directory(dataset_key) / relative_directory
            return directory, sum(path.stat().st_size for path in directory.rglob(pattern) if path.is_file())
    return None
