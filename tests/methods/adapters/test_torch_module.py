"""Torch modules as their authors write them."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from eegboard import InputError, fit_network
from eegboard._utils.errors import NotApplicable
from eegboard._utils.serialization import serialize_object
from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.planning.request import build_experiments
from eegboard.benchmark.synthetic_data import build_synthetic_dataset
from eegboard.methods.registry import convert_to_methods

PAPER_FILE = """
from torch import nn

class Head(nn.Linear):
    def __init__(self, width, nb_classes):
        super().__init__(width, nb_classes)

class PaperNet(nn.Module):
    def __init__(self, nb_classes, Chans=64, width=8):
        super().__init__()
        self.temporal = nn.Conv2d(1, 4, (1, 9))
        self.spatial = nn.Conv2d(4, width, (Chans, 1))
        self.head = Head(width, nb_classes)

    def embed(self, X):
        return self.spatial(self.temporal(X)).square().mean(dim=(2, 3)).log()

    def forward(self, X):
        features = self.embed(X)
        return features, self.head(features)

class SmoothedLoss(nn.Module):
    pass
"""


def compute_log_power(X):
    return X.square().mean(dim=-1).log()


class StandardNet(nn.Module):
    def __init__(self, n_chans, n_outputs, channels=6, samples=3, dropout=0.5, batch_size=7):
        super().__init__()
        self.filters = nn.Sequential(nn.Conv1d(n_chans, channels, samples), nn.BatchNorm1d(channels))
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(channels, n_outputs))
        self.batch_size = batch_size

    def forward(self, X):
        return self.head(compute_log_power(self.filters(X)))


class ImageNet(nn.Module):
    def __init__(self, num_classes=4, num_electrodes=22, Samples=1000, fs=250, in_channels=1):
        super().__init__()
        self.filters = nn.Conv2d(in_channels, 2, (num_electrodes, fs // 16))
        self.head = nn.Conv2d(2, num_classes, (1, Samples - fs // 16 + 1))

    def forward(self, X):
        return self.head(self.filters(X))


class ShapeNet(nn.Module):
    def __init__(self, num_classes, input_size):
        super().__init__()
        self.filters = nn.Conv2d(input_size[0], num_classes, input_size[1:])

    def forward(self, X):
        return self.filters(X).squeeze()


class RecurrentNet(nn.Module):
    def __init__(self, input_size, n_classes):
        super().__init__()
        self.gru = nn.GRU(input_size, n_classes, batch_first=True)

    def forward(self, X):
        return self.gru(X)[0][:, -1]


class Perceptron(nn.Linear):
    def __init__(self, input_dim, output_dim):
        super().__init__(input_dim, output_dim)


def build_output_net(build_output):
    class OutputNet(nn.Module):
        def __init__(self, n_chans, n_outputs):
            super().__init__()
            self.head = nn.Linear(n_chans, n_outputs)

        def forward(self, X):
            features = compute_log_power(X)
            return build_output(self.head(features), features, self.training)

    return OutputNet


def test_paper_style_file_runs_in_worker_with_settings_and_embeddings(tmp_path):
    (tmp_path / "paper.py").write_text(PAPER_FILE)
    settings = {"epochs": 8, "lr": 0.03, "width": "6"}
    experiments = build_experiments([build_synthetic_dataset()], [], [str(tmp_path / "paper.py")], settings=settings)
    result = run_experiments(experiments, tmp_path, 1)[0].result
    assert (result.method.name, result.status, result.error) == ("paper-net", "ok", "")
    assert result.metrics["accuracy"] > 0.9
    assert result.folds[0].embeddings.shape[1] == 6


def test_standard_module_gives_scores_of_fit_network(train, fit_method):
    expected = fit_network(StandardNet, train, epochs=2).predict_proba(train.X)
    np.testing.assert_array_equal(fit_method(StandardNet, epochs=2).predict_proba(train.X), expected)


def test_constructor_arguments_are_settings(fit_method):
    module = fit_method(StandardNet, channels="n_times", dropout="0", batch_size=8, module__batch_size=9).module
    assert (module.filters[0].out_channels, module.head[0].p, module.batch_size) == (64, 0, 9)


@pytest.mark.parametrize(
    ("module_type", "layout", "weight_shape"),
    [
        (ImageNet, "1-channel-time", (2, 1, 5, 8)),
        (ShapeNet, "1-channel-time", (3, 1, 5, 64)),
        (Perceptron, "flat", (3, 320)),
    ],
)
def test_sizes_and_layout_are_found(train, fit_method, module_type, layout, weight_shape):
    model = fit_method(module_type)
    assert (model.module.layout, next(model.module.parameters()).shape) == (layout, weight_shape)
    scores = model.predict_proba(train.X)
    assert scores.shape == (40, 3)
    np.testing.assert_allclose(model.predict_proba(train.X[:1]), scores[:1], atol=1e-5)
    np.testing.assert_array_equal(pickle.loads(serialize_object(model)).predict_proba(train.X), scores)


def test_layout_of_instance_is_found(fit_method):
    assert fit_method(RecurrentNet(5, 3)).module.layout == "time-channel"


def test_ambiguous_size_is_refused_until_set(fit_method, caplog):
    with pytest.raises(InputError, match=r"--set input_size=n_chans --set input_layout=time-channel, or .*=n_times"):
        fit_method(RecurrentNet)
    assert fit_method(RecurrentNet, input_size="n_chans").module.layout == "time-channel"
    assert fit_method(RecurrentNet, input_layout="channel-time").module.module.gru.input_size == 64
    assert "RecurrentNet is called with input_size=n_times n_classes=n_outputs input_layout=" in caplog.text


def test_ambiguous_layout_is_refused_until_set(fit_method):
    module = nn.Sequential(nn.Conv2d(1, 3, (1, 3)), nn.AdaptiveAvgPool2d(1))
    with pytest.raises(InputError, match="--set input_layout=1-channel-time, or --set input_layout=1-time-channel"):
        fit_method(module)
    assert fit_method(module, input_layout="1-time-channel").module.layout == "1-time-channel"


@pytest.mark.parametrize(
    "build_output",
    [
        lambda logits, features, training: (logits, features),
        lambda logits, features, training: [features, None, logits],
        lambda logits, features, training: {"features": features, "logits": logits},
        lambda logits, features, training: (features, logits) if training else logits,
        lambda logits, features, training: (logits, logits),
    ],
    ids=["first", "last", "dictionary", "training-only", "repeated"],
)
def test_logits_are_found_in_output(train, fit_method, build_output):
    expected = fit_method(build_output_net(lambda logits, features, training: logits)).predict_proba(train.X)
    np.testing.assert_array_equal(fit_method(build_output_net(build_output)).predict_proba(train.X), expected)


def test_ambiguous_logits_are_refused_until_set(fit_method):
    module_type = build_output_net(lambda logits, features, training: (features[:, :3], logits))
    with pytest.raises(InputError, match="--set logits=0, or --set logits=1"):
        fit_method(module_type)
    assert fit_method(module_type, logits="1").module.logits_key == 1
    with pytest.raises(InputError, match="element logits=2"):
        fit_method(module_type, logits="2")


def test_wrong_class_count_is_refused_with_shapes(fit_method):
    with pytest.raises(InputError, match=r"returns shape \(3, 5\). Expected logits of shape \(3, 3\)"):
        fit_method(build_output_net(lambda logits, features, training: features))


def test_fault_in_module_keeps_its_exception(fit_method):
    with pytest.raises(AttributeError, match="no_such_method"):
        fit_method(build_output_net(lambda logits, features, training: logits.no_such_method()))


def test_module_that_fits_no_layout_is_refused_with_its_line(fit_method):
    with pytest.raises(InputError, match=r"(?s)5 channels and 64 samples.*test_torch_module.py, line \d+"):
        fit_method(ImageNet(3, 22, 64, 128))


def test_short_trials_are_not_applicable(train):
    (method,) = convert_to_methods(ImageNet)
    with pytest.raises(NotApplicable, match="4 samples are too short"):
        method(replace(train, X=train.X[..., :4]))


def test_unknown_required_argument_is_set_to_size(fit_method):
    class LetterNet(nn.Sequential):
        def __init__(self, C, T, K):
            super().__init__(nn.Flatten(), nn.Linear(C * T, K))

    with pytest.raises(InputError, match="no default for C"):
        fit_method(LetterNet)
    assert fit_method(LetterNet, C="n_chans", T="n_times", K="n_outputs").module[1].weight.shape == (3, 320)


def test_layer_named_embed_gives_no_embeddings(fit_method):
    module = nn.Sequential()
    module.add_module("embed", nn.Flatten())
    module.add_module("head", nn.Linear(320, 3))
    assert not hasattr(fit_method(module), "embed")


def test_trial_runs_leave_instance_unchanged(fit_method):
    module = StandardNet(5, 3)
    fit_method(module)
    assert torch.equal(module.filters[1].running_mean, torch.zeros(6))
