"""Where torch's share of the work is done."""

import os

import torch

from hndf_med.errors import UsageError


def find_device(name: str) -> torch.device:
    """A device that works. Under torchrun, plain `cuda` gives each rank a card in turn."""
    try:
        if name == "cuda" and torch.cuda.is_available():
            name = f"cuda:{int(os.environ.get('LOCAL_RANK', '0')) % torch.cuda.device_count()}"
        probe = torch.zeros(1, device=name)
        probe.cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise UsageError(f"`device={name!r}` cannot be used ({cause}). Leave it out to use the CPU.") from error
    return probe.device
