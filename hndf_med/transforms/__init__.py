"""MONAI transforms from masks and meshes to surfaces and SDF samples, in array and dictionary forms."""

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
from hndf_med.transforms.storage import allow_in_items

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
    "SampleGrid",
    "SampleGridd",
    "SampleNearSurface",
    "SampleNearSurfaced",
    "SelectLabels",
    "SelectLabelsd",
    "shape_and_samples",
]
