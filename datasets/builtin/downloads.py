"""The directory of the raw data, and downloads that are verified against checksums."""

import csv
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from eegboard._utils.errors import InputError
from eegboard._utils.hashing import compute_file_hash

CHECKSUM_DIRECTORY = Path(__file__).with_name("checksums")


@dataclass(frozen=True)
class FileManifest:
    """The files of a public dataset, with their origin and checksums.

    Attributes
    ----------
    base_url : str
        The URL of the dataset's root directory, with a trailing slash.
    local_directory : str
        The root directory, relative to `get_data_directory(dataset_key)`.
    dataset_key : str
        The KEY in the environment variable MNE_DATASETS_KEY_PATH.
    checksum_path : Path
        A CSV file with the columns path and sha256. Only the files that it lists belong to the dataset.
    """

    base_url: str
    local_directory: str
    dataset_key: str
    checksum_path: Path

    def fetch_files(self, path_prefix: str) -> list[Path]:
        """Return the verified local files whose relative paths start with `path_prefix`, in the manifest's order."""
        directory = get_data_directory(self.dataset_key) / self.local_directory
        with self.checksum_path.open(newline="") as file:
            rows = [row for row in csv.DictReader(file) if row["path"].startswith(path_prefix)]
        return [fetch_verified_file(self.base_url, directory, row["path"], row["sha256"]) for row in rows]


def get_data_directory(dataset_key: str) -> Path:
    """Return the directory in which MNE and MOABB store a dataset, without writing MNE's configuration.

    Parameters
    ----------
    dataset_key : str
        MNE's key of the dataset, such as "EEGBCI".

    Returns
    -------
    Path
        `MNE_DATASETS_<dataset_key>_PATH` or else `MNE_DATA`, first from the environment and then from MNE's stored
        configuration. The default is ~/mne_data.
    """
    dataset_variable = f"MNE_DATASETS_{dataset_key}_PATH"
    directory = os.environ.get(dataset_variable) or os.environ.get("MNE_DATA")
    if not directory:
        import mne

        directory = mne.get_config(dataset_variable) or mne.get_config("MNE_DATA") or "~/mne_data"
    return Path(directory).expanduser()


def fetch_verified_file(base_url: str, directory: Path, relative_path: str, sha256: str) -> Path:
    """Download a file if it is missing, and verify its checksum.

    Parameters
    ----------
    base_url : str
        The URL of the dataset's root directory, with a trailing slash.
    directory : Path
        The local root directory.
    relative_path : str
        The path of the file under both roots.
    sha256 : str
        The expected SHA-256, in hexadecimal.

    Returns
    -------
    Path
        The local file.

    Raises
    ------
    InputError
        If the download fails or the checksum differs. A failed download leaves no file, and an existing file is
        never modified.
    """
    path = directory / relative_path
    if not path.exists():
        import pooch

        url = base_url + quote(relative_path)
        try:
            pooch.retrieve(url, sha256, path.name, path.parent, progressbar=True)
        except (OSError, ValueError) as error:
            raise InputError(f"{path} is missing and cannot be downloaded from {url}: {error}") from error
    elif compute_file_hash(path) != sha256:
        raise InputError(f"{path} is corrupt: its SHA-256 is not {sha256}. Delete it to download it again.")
    return path
