"""Stems are found in any `forward`, and compute the same outputs and gradients as the original layers."""

import copy
import pickle

import pytest
import torch
from braindecode import models
from torch import nn
from torch.nn import functional

from eegboard.methods.training.accelerated import accelerate_module
from eegboard.methods.training.accelerated.deferred import find_stem_convolutions
from tests.helpers.layer_comparison import assert_acceleration_matches, make_signals

pytestmark = pytest.mark.filterwarnings("ignore")

CHANNEL_COUNT = 20


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


class MaxNormConv2d(nn.Conv2d):
    def forward(self, x):
        self.weight.data = self.weight.data.renorm(2, 0, 1.0)
        return super().forward(x)


class Negate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return -x

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


class LayerByLayer(nn.Module):
    """Applies `operation` between the batch norm and the spatial convolution."""

    def __init__(self, operation=None):
        super().__init__()
        self.spatial = MaxNormConv2d(4, 8, (5, 1), groups=4)
        self.norm = nn.BatchNorm2d(4)
        self.temporal = nn.Conv2d(1, 4, (1, 8), padding="same")
        self.operation = operation

    def forward(self, x):
        x = self.norm(self.temporal(x.unsqueeze(1)))
        return self.spatial(self.operation(x) if self.operation else x)


def transpose_layers(layers):
    for layer in layers:
        if isinstance(layer, nn.Conv2d):
            layer.weight = nn.Parameter(layer.weight.mT.contiguous())
            layer.kernel_size = layer.kernel_size[::-1]
            layer.padding = layer.padding if isinstance(layer.padding, str) else layer.padding[::-1]


def assert_stem_matches(layers, x, is_transposed=False):
    if is_transposed:
        transpose_layers(layers)
        x = x.mT
    network = nn.Sequential(*layers)
    assert find_stem_convolutions(network, x.detach()) == [layers[0]]
    assert_acceleration_matches(network, x)


@pytest.mark.parametrize(("bias", "is_transposed"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize(
    ("tap_count", "padding"), [(7, "same"), (8, "same"), (8, (0, 4)), (9, 0), (9, (0, 8)), (61, "same"), (140, "same")]
)
@pytest.mark.parametrize("stem_type", ["depthwise", "normalized depthwise", "dense", "normalized dense", "elu"])
def test_temporal_stem_matches_reference(stem_type, tap_count, padding, bias, is_transposed):
    layers = [nn.Conv2d(1, 4, (1, tap_count), padding=padding, bias=bias)]
    if stem_type not in ("depthwise", "dense"):
        layers.append(nn.BatchNorm2d(4))
    if stem_type == "elu":
        layers.append(nn.ELU())
    layers.append(nn.Conv2d(4, 8, (CHANNEL_COUNT, 1), groups=1 if "dense" in stem_type else 4, bias=bias))
    x = make_signals(3, 1, CHANNEL_COUNT, 25).requires_grad_(stem_type in ("depthwise", "dense"))
    assert_stem_matches(layers, x, is_transposed)


@pytest.mark.parametrize("channel_count", [1, 2, 3])
@pytest.mark.parametrize("padding", ["same", "valid"])
def test_stem_with_few_channels_matches_reference(channel_count, padding):
    layers = [
        nn.Conv2d(1, 4, (1, 16), padding=padding),
        nn.BatchNorm2d(4),
        nn.Conv2d(4, 8, (channel_count, 1), groups=4),
    ]
    assert_stem_matches(layers, make_signals(3, 1, channel_count, 101))


def test_elu_stem_matches_reference_across_chunks():
    layers = [nn.Conv2d(1, 8, (1, 9)), nn.BatchNorm2d(8), nn.ELU(), nn.Conv2d(8, 16, (CHANNEL_COUNT, 1), groups=8)]
    assert_stem_matches(layers, make_signals(5, 1, CHANNEL_COUNT, 700))


@pytest.mark.parametrize("first_padding", ["same", "valid", (0, 7)])
@pytest.mark.parametrize(("tap_count", "padding"), [(5, "same"), (6, "same"), (6, "valid"), (6, (0, 5)), (1, 0)])
def test_stem_with_two_temporal_convolutions_matches_reference(first_padding, tap_count, padding):
    layers = [
        nn.Conv2d(1, 3, (1, 8), padding=first_padding),
        nn.BatchNorm2d(3),
        nn.Conv2d(3, 4, (1, tap_count), padding=padding),
        nn.BatchNorm2d(4),
        nn.Conv2d(4, 8, (5, 1), groups=4),
    ]
    assert_stem_matches(layers, make_signals(3, 1, 5, 30))


@pytest.mark.parametrize("options", [{"affine": False}, {"momentum": None}, {"track_running_stats": False}])
def test_stem_with_nonstandard_batch_norm_matches_reference(options):
    layers = [nn.Conv2d(1, 4, (1, 8)), nn.BatchNorm2d(4, **options), nn.Conv2d(4, 8, (5, 1), groups=4)]
    assert_stem_matches(layers, make_signals(3, 1, 5, 40))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_spatial_stem_matches_reference(is_transposed):
    layers = [nn.Conv2d(1, 4, (CHANNEL_COUNT, 1)), nn.Conv2d(4, 6, (1, 8))]
    assert_stem_matches(layers, make_signals(3, 1, CHANNEL_COUNT, 40), is_transposed)


@pytest.mark.parametrize("middle_layers", [[], [nn.ELU()], [nn.Conv2d(4, 4, (1, 5), padding="same")]])
def test_normalized_stem_propagates_input_gradients(middle_layers):
    layers = [nn.Conv2d(1, 4, (1, 8)), nn.BatchNorm2d(4), *middle_layers, nn.Conv2d(4, 8, (5, 1), groups=4)]
    assert_stem_matches(layers, make_signals(3, 1, 5, 40).requires_grad_())


@pytest.mark.parametrize("name", ["ATCNet", "CTNet", "EEGConformer", "EEGNet", "EEGNeX", "EEGTCNet"])
def test_stem_is_found_in_braindecode_network(name):
    network = getattr(models, name)(n_chans=4, n_outputs=2, n_times=1000)
    assert len(find_stem_convolutions(network, make_signals(2, 4, 1000))) == 1


@pytest.mark.parametrize(
    ("operation", "has_stem"),
    [
        (None, True),
        (functional.elu, True),
        (torch.tanh, False),
        (lambda x: x.mul_(2), False),
        (lambda x: torch.cat([x, x]), False),
        (Negate.apply, False),
    ],
)
def test_layers_called_individually_match_reference(operation, has_stem):
    network = LayerByLayer(operation)
    x = make_signals(3, 5, 40)
    assert find_stem_convolutions(network, x) == ([network.temporal] if has_stem else [])
    assert_acceleration_matches(network, x)


def test_search_changes_no_state():
    network = LayerByLayer(nn.Dropout())
    x = make_signals(3, 5, 40)
    expected_state = copy.deepcopy(network.state_dict())
    expected_rng_state = torch.get_rng_state()
    accelerate_module(network, x)
    torch.testing.assert_close(network.state_dict(), expected_state, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), expected_rng_state)


@pytest.mark.parametrize("layer_name", ["conv_temporal", "bnorm_temporal", "block_2"])
def test_forward_hook_in_stem_receives_output(layer_name):
    x = make_signals(2, 4, 200)
    network_type = models.EEGNeX if layer_name == "block_2" else models.EEGNet
    reference = network_type(n_chans=4, n_outputs=2, n_times=200)
    outputs = []
    for network in (accelerate_module(copy.deepcopy(reference), x), reference):
        network.get_submodule(layer_name).register_forward_hook(lambda layer, x, output: outputs.append(output.clone()))
        network(x)
    torch.testing.assert_close(*outputs, rtol=1e-4, atol=1e-4)


def test_custom_autograd_function_added_after_search_raises():
    x = make_signals(3, 5, 40)
    network = accelerate_module(LayerByLayer(), x)
    network.operation = Negate.apply
    with pytest.raises(RuntimeError, match="accelerate=False"):
        network(x)


def test_accelerated_network_survives_pickling():
    x = make_signals(3, 1, 5, 40)
    network = accelerate_module(nn.Sequential(nn.Conv2d(1, 4, (1, 8)), nn.Conv2d(4, 8, (5, 1), groups=4)), x)
    assert torch.equal(pickle.loads(pickle.dumps(network))(x), network(x))
