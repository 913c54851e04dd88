from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from scipy.io import loadmat, savemat
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from eegboard import InputError
from eegboard.datasets.priors import Prior, prior_file, read_prior, write_prior

ACTIONS = ["left_hand", "right_hand", "both_hands", "feet", "tongue"]
SHIPPED_DIRECTORY = files("eegboard.datasets.priors") / "shipped"
PRIOR = Prior(np.arange(6).reshape(3, 2), ["wok", "crêpe", "wok"], ["wok_1", "", "wok 2"], "some/encoder", "abc123")


@pytest.mark.parametrize("file_name", ["prior.npz", "prior.mat", "PRIOR.MAT"])
def test_prior_survives_round_trip(tmp_path, file_name):
    write_prior(PRIOR, tmp_path / file_name)
    np.testing.assert_equal(vars(read_prior(str(tmp_path / file_name))), vars(PRIOR))


@pytest.mark.parametrize(
    ("labels", "class_order", "expected_class_idx"),
    [
        (["1", "10", "2"], None, [1, 10, 2]),
        (["07", "03", "07"], None, [7, 3, 7]),
        (["wok", "2", "wok"], None, [1, 2, 1]),
        (["wok", "ant", "wok"], ["ant", "bee", "wok"], [3, 1, 3]),
    ],
)
def test_class_idx_keeps_numeric_labels(tmp_path, labels, class_order, expected_class_idx):
    write_prior(replace(PRIOR, label=labels), tmp_path / "prior.mat", class_order)
    assert loadmat(tmp_path / "prior.mat")["class_idx"].tolist() == [expected_class_idx]


@pytest.mark.parametrize(
    ("class_order", "expected_message"), [(None, "'1' and '01' would both get"), (["1", "2"], "the label '01'")]
)
def test_ambiguous_class_idx_is_rejected(tmp_path, class_order, expected_message):
    with pytest.raises(InputError, match=expected_message):
        write_prior(replace(PRIOR, label=["1", "01", "2"]), tmp_path / "prior.mat", class_order)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "class_numbers", [np.arange(16540) // 10 + 1, np.arange(16000) % 200 + 1, np.arange(200) + 1], ids=len
)
def test_bravl_feature_file_is_labelled_by_row_order(tmp_path, class_numbers):
    savemat(tmp_path / "features.mat", {"data": np.column_stack([class_numbers, -class_numbers]).astype(float)})
    assert read_prior(tmp_path / "features.mat").label.tolist() == class_numbers.astype(str).tolist()


@pytest.mark.parametrize(
    ("variables", "expected_message"),
    [
        ({"features": np.eye(2)}, "no variable named data"),
        ({"data": np.eye(3)}, "no class_idx"),
        ({"data": np.eye(3), "class_idx": [[1, 2]]}, "one entry for each of the 3 rows"),
        ({"data": np.eye(2), "class_idx": [[0, 1]]}, "count from 1"),
        ({"data": np.repeat(np.arange(200.0), 80)[:, None]}, "misaligned: row 201 should repeat row 1"),
        ({"data": [[1.0], [np.nan]], "class_idx": [[1, 7]]}, "class 7 are not finite"),
        ({"data": np.eye(2) * 1j, "class_idx": [[1, 2]]}, "complex"),
    ],
)
def test_invalid_mat_file_is_rejected(tmp_path, variables, expected_message):
    savemat(tmp_path / "invalid.mat", variables)
    with pytest.raises(InputError, match=rf"invalid\.mat.*{expected_message}"):
        read_prior(tmp_path / "invalid.mat")


@pytest.mark.parametrize("file_name", ["prior.npz", "prior.mat"])
def test_truncated_and_oversized_files_are_rejected(tmp_path, monkeypatch, file_name):
    path = tmp_path / file_name
    write_prior(PRIOR, path)
    content = path.read_bytes()
    for byte_count in (0, 20, 150, len(content) // 2):
        path.write_bytes(content[:byte_count])
        with pytest.raises(InputError, match=file_name):
            read_prior(path)
    path.write_bytes(content)
    monkeypatch.setattr(prior_file, "MAX_UNPACKED_BYTES", 40)
    with pytest.raises(InputError, match="limit"):
        read_prior(path)


@pytest.mark.parametrize(
    ("name", "note", "rows_per_class"),
    [("rendered-clips", "rendered clips", 20), ("action-text", "class descriptions", 8)],
)
def test_shipped_prior_covers_all_actions_and_names_its_encoder(name, note, rows_per_class):
    prior = read_prior(SHIPPED_DIRECTORY / f"{name}.npz")
    assert sorted(prior.label) == sorted(ACTIONS * rows_per_class)
    assert (prior.note, "/" in prior.encoder, len(prior.revision)) == (note, True, 40)


def test_rendered_clips_are_separable_for_unseen_performers():
    prior = read_prior(SHIPPED_DIRECTORY / "rendered-clips.npz")
    model = make_pipeline(StandardScaler(), RidgeClassifier())
    predictions = cross_val_predict(model, prior.features, prior.label, groups=prior.stimulus, cv=GroupKFold(5))
    for action in ACTIONS:
        assert np.mean(predictions[prior.label == action] == action) >= 0.8
