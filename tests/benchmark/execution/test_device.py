"""The determinism settings for a GPU. They are global, so a separate process applies them."""

import subprocess
import sys

SCRIPT = """
import torch
from eegboard.benchmark.execution.device import initialize_device

assert initialize_device("cuda", 0) == "cuda"
assert torch.are_deterministic_algorithms_enabled()
assert not torch.backends.cudnn.allow_tf32 and not torch.backends.cuda.matmul.allow_tf32
assert not torch.backends.cuda.flash_sdp_enabled()
assert not torch.backends.cuda.mem_efficient_sdp_enabled()
assert not torch.backends.cuda.cudnn_sdp_enabled()
assert torch.backends.cuda.math_sdp_enabled()
"""


def test_cuda_initialization_disables_tf32_and_fused_attention():
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
