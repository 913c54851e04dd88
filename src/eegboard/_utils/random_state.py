"""The global random generators of Python, NumPy and torch."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np


@contextmanager
def fork_global_generators(seed: int | None = None) -> Iterator[None]:
    """Restore the state of the global generators when the block exits. If `seed` is not None, seed them first."""
    torch = sys.modules.get("torch")
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch:
            stack.enter_context(torch.random.fork_rng([0] if torch.cuda.is_initialized() else []))
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed)
            if torch:
                torch.manual_seed(seed)
        yield
