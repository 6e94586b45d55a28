"""The state of torch in which the model is loaded and run, whatever the caller's is."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from hndf_med.threads import one_thread_each


@contextmanager
def fitting_mode() -> Iterator[None]:
    """A fit needs gradients in full precision, though it is often called from a network's inference loop."""
    with one_thread_each(), torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        yield
