"""MONAI transforms from masks and meshes to surfaces, SDF samples and registered meshes, and synthetic masks."""

from hndf_med.transforms.array import (
    CheckShape,
    CleanMask,
    CropToOrgan,
    ExtractSurface,
    LoadOrgan,
    LoadShape,
    NormalizeSurface,
    SampleGrid,
    SampleNearSurface,
    SelectLabels,
)
from hndf_med.transforms.dictionary import (
    CheckShaped,
    CleanMaskd,
    CropToOrgand,
    ExtractSurfaced,
    LoadOrgand,
    LoadShaped,
    NormalizeSurfaced,
    SampleGridd,
    SampleNearSurfaced,
    SelectLabelsd,
    shape_and_samples,
)
from hndf_med.transforms.registering import Register, Registerd, RegistrationWarning
from hndf_med.transforms.storage import allow_in_items
from hndf_med.transforms.synthetic import SynthesizeMask, SynthesizeMaskd, SyntheticMasks

allow_in_items()

__all__ = [
    "CheckShape",
    "CheckShaped",
    "CleanMask",
    "CleanMaskd",
    "CropToOrgan",
    "CropToOrgand",
    "ExtractSurface",
    "ExtractSurfaced",
    "LoadOrgan",
    "LoadOrgand",
    "LoadShape",
    "LoadShaped",
    "NormalizeSurface",
    "NormalizeSurfaced",
    "Register",
    "Registerd",
    "RegistrationWarning",
    "SampleGrid",
    "SampleGridd",
    "SampleNearSurface",
    "SampleNearSurfaced",
    "SelectLabels",
    "SelectLabelsd",
    "SynthesizeMask",
    "SynthesizeMaskd",
    "SyntheticMasks",
    "shape_and_samples",
]
