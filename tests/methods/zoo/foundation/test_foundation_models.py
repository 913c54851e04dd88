"""The foundation models, on small checkpoints with random weights that braindecode saves in the Hub's layout."""

import pickle
import shutil
from dataclasses import replace

import huggingface_hub
import numpy as np
import pytest
import torch
from braindecode.models import BIOT, CBraMod, Labram
from braindecode.models.biot import BIOT_CHANNEL_ORDER
from braindecode.models.labram import LABRAM_CHANNEL_ORDER
from safetensors.torch import load_file, save_file
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from eegboard import InputError
from eegboard._utils.errors import NotApplicable
from eegboard._utils.serialization import serialize_object
from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.synthetic_data import build_synthetic_dataset
from eegboard.datasets.builtin import eegmmi
from eegboard.methods.contract import InputSpec
from eegboard.methods.registry import get_builtin_methods
from eegboard.methods.settings import resolve_settings
from eegboard.methods.zoo.foundation import FOUNDATION_METHODS
from eegboard.methods.zoo.foundation.checkpoint import load_checkpoint
from eegboard.methods.zoo.foundation.encoders import ENCODER_TYPES, compute_bipolar_derivations

CHANNELS = ("F3", "C3", "EXG1", "P3")
pytestmark = pytest.mark.filterwarnings("ignore:A window was not provided")


@pytest.fixture(scope="module")
def networks():
    torch.manual_seed(0)
    channel_infos = [{"ch_name": name} for name in LABRAM_CHANNEL_ORDER]
    return {
        "cbramod": CBraMod(n_layer=1, dim_feedforward=16, emb_dim=8, return_encoder_output=True).eval(),
        "labram": Labram(n_times=600, n_outputs=0, chs_info=channel_infos, num_layers=1, mlp_ratio=0.1).eval(),
        "biot": BIOT(embed_dim=32, num_heads=2, num_layers=1, n_chans=18, n_times=2000, n_outputs=5).eval(),
    }


@pytest.fixture(scope="module")
def weights(networks, tmp_path_factory):
    directories = {name: tmp_path_factory.mktemp(name) for name in networks}
    for name, network in networks.items():
        network.save_pretrained(directories[name])
    return {name: str(directory) for name, directory in directories.items()}


@pytest.fixture
def train(training_set):
    """Trials of 2.25 s, in which C3 has a rhythm whose frequency depends on the class."""
    frequencies = np.tile([10, 25], 15)
    X = np.random.default_rng(0).normal(scale=5, size=(30, 4, 450))
    X[:, 1] += 80 * np.sin(2 * np.pi * frequencies[:, None] * np.arange(450) / 200)
    return training_set(X, np.where(frequencies == 10, "slow", "fast"), sfreq=200.0, channels=CHANNELS)


def run_precheck(name, weights, channels=CHANNELS, sample_count=450):
    method = get_builtin_methods()[name]
    (settings,) = resolve_settings([method], {"weights": str(weights)})
    return method.precheck(InputSpec(("a", "b"), channels, 200, sample_count), settings)


@torch.no_grad()
def test_cbramod_gets_whole_seconds_in_units_of_100_microvolts(networks, weights, train):
    X = torch.tensor(train.X[:2])
    tokens = ENCODER_TYPES["cbramod"](weights["cbramod"], CHANNELS, 450).eval()(X)
    torch.testing.assert_close(tokens, networks["cbramod"](X[..., :400] / 100).flatten(1, 2))


@torch.no_grad()
def test_labram_gets_known_channels_by_name(networks, weights):
    X = 50 * torch.randn(2, 4, 600)
    expected = networks["labram"](X[:, [0, 1, 3]] / 100, return_patch_tokens=True, ch_names=["F3", "C3", "P3"])
    torch.testing.assert_close(ENCODER_TYPES["labram"](weights["labram"], CHANNELS, 600).eval()(X), expected)


def test_labram_keeps_time_embedding_of_first_seconds(networks, weights):
    encoder = ENCODER_TYPES["labram"](weights["labram"], CHANNELS, 450)
    assert torch.equal(encoder.network.temporal_embedding, networks["labram"].temporal_embedding[:, :3])


@torch.no_grad()
def test_biot_gets_normalized_bipolar_channels_with_their_tokens(networks, weights, train):
    X = train.X[:2, :, :400]
    bipolar = np.stack([X[:, 0] - X[:, 1], X[:, 1] - X[:, 3]], axis=1)
    bipolar /= np.percentile(np.abs(bipolar), 95, axis=-1, keepdims=True)
    expected = networks["biot"].encoder(torch.tensor(bipolar), n_channel_offset=BIOT_CHANNEL_ORDER.index("F3-C3"))
    tokens = ENCODER_TYPES["biot"](weights["biot"], CHANNELS, 400).eval()(torch.tensor(X))
    torch.testing.assert_close(tokens[:, 0], expected, atol=1e-4, rtol=1e-4)


def test_bipolar_channels_are_found_under_other_names():
    derivations = compute_bipolar_derivations(["t3", "F7", "Fp1-F7"])
    assert derivations[:2].tolist() == [[0, 0, 1], [-1, 1, 0]]
    assert not derivations[2:].any()


@pytest.mark.parametrize("finetune", [False, True])
@pytest.mark.parametrize("name", FOUNDATION_METHODS)
def test_model_learns_and_changes_encoder_only_if_finetuned(weights, train, name, finetune):
    settings = {"epochs": 6, "batch_size": 10, "lr": 2e-3, "patience": 0}
    model = get_builtin_methods()[name](train, weights=weights[name], finetune=finetune, **settings)
    scores = model.predict_proba(train.X)
    assert np.mean(model.classes_[scores.argmax(axis=1)] == train.y) > 0.9
    initial_parameters = ENCODER_TYPES[name](weights[name], CHANNELS, 450).parameters()
    assert all(map(torch.equal, model.module.encoder.parameters(), initial_parameters)) != finetune
    assert model.embed(train.X).shape == (30, {"cbramod": 8, "labram": 200, "biot": 32}[name])
    np.testing.assert_array_equal(pickle.loads(serialize_object(model)).predict_proba(train.X), scores)


@pytest.mark.parametrize("class_count", [2, 3])
def test_probe_equals_logistic_regression_on_embeddings(weights, train, class_count):
    train = replace(train, y=(np.arange(30) % class_count).astype(str))
    model = get_builtin_methods()["biot"](train, weights=weights["biot"], probe_alpha=10)
    features = model.embed(train.X)
    expected = (
        make_pipeline(StandardScaler(), LogisticRegression(alpha=10)).fit(features, train.y).predict_proba(features)
    )
    np.testing.assert_allclose(model.predict_proba(train.X), expected, atol=2e-3)


def test_replaced_weights_invalidate_cached_folds(weights, tmp_path):
    directory = shutil.copytree(weights["cbramod"], tmp_path / "checkpoint")

    def run_probe():
        settings = {"weights": str(directory)}
        experiments = build_experiments([build_synthetic_dataset()], [], ["cbramod"], settings=settings)
        return run_experiments(experiments, tmp_path / "output", 1)[0].result

    result = run_probe()
    assert (result.status, result.error) == ("ok", "")
    assert "custom weights" in result.method.note
    tensors = load_file(directory / "model.safetensors")
    save_file({name: tensor * 0.5 for name, tensor in tensors.items()}, directory / "model.safetensors")
    assert not np.array_equal(run_probe().scores, result.scores)


@pytest.mark.parametrize(
    ("edit_tensors", "cause"),
    [
        (lambda tensors: tensors.pop("proj_out.0.bias"), "missing, such as proj_out.0.bias"),
        (lambda tensors: tensors.update(extra=torch.ones(1)), "not used, such as extra"),
        (lambda tensors: tensors.update({"proj_out.0.bias": torch.ones(3)}), "size mismatch for proj_out.0.bias"),
    ],
)
def test_unmatched_weights_are_refused(weights, tmp_path, edit_tensors, cause):
    shutil.copytree(weights["cbramod"], tmp_path, dirs_exist_ok=True)
    tensors = load_file(tmp_path / "model.safetensors")
    edit_tensors(tensors)
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=cause):
        run_precheck("cbramod", tmp_path)


@pytest.mark.parametrize(("name", "other_name"), [("cbramod", "biot"), ("labram", "cbramod"), ("biot", "labram")])
def test_weights_of_other_network_are_refused(weights, name, other_name):
    with pytest.raises(InputError, match="does not match"):
        run_precheck(name, weights[other_name])


def test_checkpoint_is_read_from_either_file_and_corruption_is_refused(weights, tmp_path):
    with pytest.raises(InputError, match=r"must hold config\.json"):
        load_checkpoint(str(tmp_path))
    shutil.copytree(weights["biot"], tmp_path, dirs_exist_ok=True)
    (tmp_path / "model.safetensors").write_bytes(b"truncated")
    with pytest.raises(InputError, match="cannot be read"):
        load_checkpoint(str(tmp_path))
    (tmp_path / "model.safetensors").unlink()
    torch.testing.assert_close(load_checkpoint(str(tmp_path)).tensors, load_checkpoint(weights["biot"]).tensors)


def test_repository_is_downloaded_or_refused_with_remedy(weights, monkeypatch):
    def download_snapshot(repository, allow_patterns):
        if repository != "braindecode/labram-pretrained":
            raise OSError("404 Not Found")
        return weights["labram"]

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_snapshot)
    note = run_precheck("labram", "braindecode/labram-pretrained")
    assert note == "frozen encoder; uses the first 2 s of each trial; uses 3 of 4 channels"
    with pytest.raises(InputError, match=r"404 Not Found.*--set weights=DIR"):
        run_precheck("labram", "lab/absent")


@pytest.mark.parametrize(
    ("name", "channels", "sample_count", "cause"),
    [
        ("cbramod", CHANNELS, 160, "at least 1 s"),
        ("labram", ("E1", "E2"), 400, "10-10 names"),
        ("labram", CHANNELS, 800, "at most 3 s"),
        ("biot", ("C3", "Cz", "C4"), 400, "both electrodes"),
    ],
)
def test_unsuitable_trials_are_not_applicable(weights, name, channels, sample_count, cause):
    with pytest.raises(NotApplicable, match=cause):
        run_precheck(name, weights[name], channels, sample_count)


def test_only_labram_declares_physionet_datasets():
    for name in FOUNDATION_METHODS:
        prefixes = get_builtin_methods()[name].pretrained_on
        assert {dataset.name.startswith(prefixes) for dataset in eegmmi.DATASETS} == {name == "labram"}
