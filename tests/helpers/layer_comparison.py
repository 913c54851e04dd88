"""Compare an accelerated module with the module from which it was made."""

import copy

import torch
from torch import nn

from eegboard.methods.training.accelerated import accelerate_module

DROPOUT_TYPES = (nn.Dropout, nn.Dropout1d, nn.Dropout2d)


def make_signals(*shape):
    """Return random signals that, like EEG, are correlated in time and have a nonzero mean."""
    return torch.randn(shape).cumsum(-1) / 10 + torch.randn(shape) + 0.5


def disable_dropout(module):
    for layer in module.modules():
        if isinstance(layer, DROPOUT_TYPES):
            layer.p = 0.0
        for name in ("att_drop", "dropout"):
            if isinstance(getattr(layer, name, None), float):
                setattr(layer, name, 0.0)


def compute_output_and_gradients(module, x):
    output = module(x)
    if isinstance(output, tuple):
        output = torch.cat([tensor.flatten() for tensor in output])
    output_gradient = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output.device)
    inputs = list(module.parameters())
    if x.requires_grad:
        inputs.append(x)
    return output, torch.autograd.grad(output, inputs, output_gradient, materialize_grads=True)


def assert_acceleration_matches(reference, x):
    """Compare outputs, gradients and running statistics, in training and evaluation mode, with perturbed weights."""
    disable_dropout(reference)
    with torch.no_grad():
        for parameter in reference.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    accelerated = accelerate_module(copy.deepcopy(reference), x.detach())
    for training in (True, False):
        expected_output, expected_gradients = compute_output_and_gradients(reference.train(training), x)
        output, gradients = compute_output_and_gradients(accelerated.train(training), x)
        torch.testing.assert_close(output, expected_output, rtol=1e-4, atol=2e-5 * expected_output.abs().max().item())
        max_gradient = max(gradient.abs().max().item() for gradient in expected_gradients)
        for gradient, expected_gradient in zip(gradients, expected_gradients, strict=True):
            tolerance = 2e-4 * expected_gradient.abs().max().item() + 1e-5 * max_gradient
            torch.testing.assert_close(gradient, expected_gradient, rtol=1e-3, atol=tolerance)
        torch.testing.assert_close(accelerated.state_dict(), reference.state_dict(), rtol=1e-4, atol=1e-5)
    reference.load_state_dict(accelerated.state_dict())
    return accelerated
