"""`eegboard features convert`."""

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from eegboard import InputError
from eegboard.cli.features import convert_prior
from eegboard.datasets.priors import Prior, read_prior, write_prior


@pytest.fixture
def numbered_path(tmp_path):
    savemat(tmp_path / "numbered.mat", {"data": np.eye(3), "class_idx": [[2.0, 1.0, 2.0]]})
    return tmp_path / "numbered.mat"


@pytest.fixture
def names_path(tmp_path):
    (tmp_path / "names.txt").write_text("00001_ant\n00002_bee\n")
    return tmp_path / "names.txt"


def test_repeat_writes_bravl_test_layout(tmp_path):
    write_prior(Prior([[0], [2], [4]], ["wok", "bee", "wok"], ["a", "b", "c"]), tmp_path / "prior.npz")
    convert_prior(tmp_path / "prior.npz", tmp_path / "prior.mat", repeat=2)
    variables = loadmat(tmp_path / "prior.mat")
    assert variables["data"].dtype == np.float64
    assert variables["data"][:, 0].tolist() == [0, 2, 4, 0, 2, 4]
    assert variables["class_idx"].tolist() == [[1, 2, 1, 1, 2, 1]]


def test_round_trip_keeps_unsorted_class_idx(tmp_path):
    class_numbers = sorted(range(1, 13), key=str)
    savemat(tmp_path / "input.mat", {"data": np.eye(12), "class_idx": [class_numbers]})
    convert_prior(tmp_path / "input.mat", tmp_path / "prior.npz")
    convert_prior(tmp_path / "prior.npz", tmp_path / "output.mat")
    assert loadmat(tmp_path / "output.mat")["class_idx"].tolist() == [class_numbers]


def test_class_list_maps_numbers_to_names_and_back(tmp_path, numbered_path, names_path):
    convert_prior(numbered_path, tmp_path / "named.npz", classes=names_path)
    assert read_prior(tmp_path / "named.npz").label.tolist() == ["bee", "ant", "bee"]
    convert_prior(tmp_path / "named.npz", tmp_path / "named.mat", classes=names_path)
    assert loadmat(tmp_path / "named.mat")["class_idx"].tolist() == [[2, 1, 2]]


@pytest.mark.parametrize(
    ("names", "expected_message"), [("ant\nbee\ncat", "no features of the class 'cat'"), ("ant", "has the class '2'")]
)
def test_class_list_of_wrong_length_is_rejected(tmp_path, numbered_path, names_path, names, expected_message):
    names_path.write_text(names)
    with pytest.raises(InputError, match=expected_message):
        convert_prior(numbered_path, tmp_path / "named.npz", classes=names_path)


def test_input_file_is_not_overwritten(numbered_path):
    with pytest.raises(InputError, match="is the input file"):
        convert_prior(numbered_path, numbered_path, repeat=2)
