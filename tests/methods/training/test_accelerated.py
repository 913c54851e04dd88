"""Each accelerated layer is compared with the layer that it replaces."""

import pytest
import torch
from braindecode import models
from torch import nn

from eegboard.methods.training.accelerated import accelerate_module, moments, use_onednn_matmul
from eegboard.methods.training.accelerated.attention import _Attention
from eegboard.methods.training.accelerated.convolution import correlate_channels
from eegboard.methods.training.accelerated.pointwise import sample_dropout_mask
from eegboard.methods.training.batches import BatchBuilder
from eegboard.methods.zoo.eegcct.network import EEGCCT
from tests.helpers.layer_comparison import assert_acceleration_matches, make_signals

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def configure_torch():
    torch.manual_seed(0)
    with use_onednn_matmul():
        yield


@pytest.mark.parametrize(("channel_count", "sample_count"), [(3, 250), (22, 321)])
@pytest.mark.parametrize("name", ["EEGNet", "ShallowFBCSPNet", "EEGConformer", "MSVTNet"])
def test_accelerated_network_matches_reference(name, channel_count, sample_count):
    options = {"return_features": True} if name == "MSVTNet" else {}
    network = getattr(models, name)(n_chans=channel_count, n_outputs=3, n_times=sample_count, **options)
    assert_acceleration_matches(network, make_signals(6, channel_count, sample_count))


@pytest.mark.parametrize("name", ["ATCNet", "CTNet", "Deep4Net", "EEGTCNet", "EEGNeX"])
def test_accelerated_braindecode_network_matches_reference(name):
    network = getattr(models, name)(n_chans=4, n_outputs=2, n_times=1000)
    assert_acceleration_matches(network, make_signals(4, 4, 1000))


def test_accelerated_eegcct_matches_reference():
    assert_acceleration_matches(EEGCCT(n_chans=8, n_outputs=2, n_times=100), make_signals(5, 8, 100))


def test_eegcct_bfloat16_gradients_approximate_float32_gradients():
    gradients = []
    for use_bfloat16 in (False, True):
        torch.manual_seed(0)
        network = accelerate_module(EEGCCT(4, 2, 60, bfloat16=use_bfloat16))
        nn.functional.cross_entropy(network(torch.randn(16, 4, 60)), torch.arange(16) % 2).backward()
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in network.parameters()]))
    assert 0.99 < torch.cosine_similarity(*gradients, dim=0) < 1


@pytest.mark.parametrize(("tap_count", "padding"), [(8, (3, 4)), (9, (0, 0)), (9, (8, 8)), (61, (30, 30))])
@pytest.mark.parametrize("sum_outputs", [moments._sum_outputs_by_gram_matrix, moments._sum_outputs_by_lags])
def test_output_sums_match_explicit_convolution(sum_outputs, tap_count, padding):
    x = make_signals(3, 5, 40)
    weight = torch.randn(4, tap_count, dtype=torch.float64)
    outputs = nn.functional.conv1d(nn.functional.pad(x, padding).flatten(0, 1)[:, None].double(), weight[:, None])
    expected_sums = outputs.sum((0, 2)), outputs.square().sum((0, 2))
    torch.testing.assert_close(sum_outputs(x, weight, padding), expected_sums, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("augment", [False, True])
@pytest.mark.parametrize("is_modified", [False, True])
def test_cached_lag_sums_are_used_only_for_unmodified_batch(augment, is_modified):
    build_batch = BatchBuilder(make_signals(20, 4, 200), torch.arange(20) % 2, 0.3, torch.arange(16), segment_count=3)
    batch, _ = build_batch(torch.tensor([3, 1, 9, 12]), augment)
    if is_modified:
        batch.mul_(3)
    assert_acceleration_matches(models.EEGNet(n_chans=4, n_outputs=2, n_times=200), batch)
    assert ("_trial_lag_sums" in vars(build_batch)) != is_modified


@pytest.mark.parametrize("sample_count", [103, 643, 2100])
@pytest.mark.parametrize(("kernel", "stride"), [((1, 4), None), ((1, 75), (1, 15)), ((1, 4), (1, 6)), ((1, 5), (1, 2))])
def test_average_pool_matches_reference(kernel, stride, sample_count):
    layers = nn.Sequential(nn.Conv2d(1, 2, 1), nn.AvgPool2d(kernel, stride))
    assert_acceleration_matches(layers, make_signals(3, 1, 1, sample_count))


def test_onednn_matmul_has_float32_precision():
    left, right = torch.randn(2, 200, 200)
    torch.testing.assert_close(left @ right, (left.double() @ right.double()).float(), rtol=0, atol=1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_overlap_save_matches_direct_convolution(seed):
    torch.manual_seed(seed)
    tap_count = int(torch.randint(1, 70, ()))
    sample_count = tap_count + int(torch.randint(400, ()))
    padding = tuple(torch.randint(9, (2,)).tolist())
    x = torch.randn(2, 130, sample_count)
    weight = torch.randn(3, 130, tap_count)
    expected = nn.functional.conv1d(nn.functional.pad(x, padding).double(), weight.double()).float()
    torch.testing.assert_close(correlate_channels(x, weight, None, padding), expected, rtol=0, atol=2e-3)


def test_network_is_trainable_after_inference_mode():
    network = accelerate_module(models.ShallowFBCSPNet(n_chans=9, n_outputs=2, n_times=211))
    with torch.inference_mode():
        network.eval()(make_signals(2, 9, 211))
    network.train()(make_signals(2, 9, 211)).sum().backward()
    assert network.conv_time_spat.conv_time.weight.grad.abs().sum() > 0


@pytest.mark.parametrize("probability", [0.1, 0.25, 0.5])
def test_dropout_masks_are_independent_with_expected_rate(probability):
    masks = torch.stack([sample_dropout_mask(torch.empty(500), probability) for _ in range(2000)])
    assert masks.unique().tolist() == pytest.approx([0, 1 / (1 - probability)])
    assert (masks == 0).float().mean().item() == pytest.approx(probability, abs=0.003)
    assert (torch.corrcoef(masks.T) - torch.eye(500)).abs().max() < 0.13  # six standard errors
    assert torch.corrcoef(torch.stack([masks[1:].flatten(), masks[:-1].flatten()]))[0, 1].abs() < 0.01


@pytest.mark.parametrize("scale", [1, 10])
def test_attention_with_dropout_matches_formula(scale):
    qkv = (scale * torch.randn(3, 6, 4, 9)).requires_grad_()
    torch.manual_seed(1)
    output = _Attention.apply(qkv, 0.5)
    torch.manual_seed(1)
    queries, keys, values = qkv
    expected_output = values @ ((keys.mT @ queries / 2).softmax(1) * sample_dropout_mask(torch.empty(6, 9, 9), 0.5))
    torch.testing.assert_close(output, expected_output, rtol=1e-4, atol=1e-5 * scale**2)
    output_gradient = torch.randn_like(output)
    gradient = torch.autograd.grad(output, qkv, output_gradient)
    expected_gradient = torch.autograd.grad(expected_output, qkv, output_gradient)
    torch.testing.assert_close(gradient, expected_gradient, rtol=1e-4, atol=1e-5 * scale**3)
