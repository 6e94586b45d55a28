"""What the bundles' configs call, beside MONAI's own components and our transforms."""

from hndf_med.bundle.networks import find_root, with_generator_weights, with_weights
from hndf_med.bundle.overrides import checked
from hndf_med.bundle.workflow import check_overrides, run

__all__ = ["check_overrides", "checked", "find_root", "run", "with_generator_weights", "with_weights"]
