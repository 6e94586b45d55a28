"""The `synthesize` command."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

from hndf_med.errors import InputError

_logger = logging.getLogger(__name__)


def synthesize(study: str | Path, *, weights: Sequence[float], out: str | Path, overwrite: bool = False) -> Path:
    """Write the mesh that has the given weights along a study's modes.

    Args:
        study: The folder that analyze wrote.
        weights: Standard deviations along the first, second, ... mode, as in scores.csv. The rest are zero.
        out: The mesh file: .vtp, .vtk, .ply, .obj or .stl.
        overwrite: Replace a file of that name.
    """
    import numpy as np

    from hndf_med.analysis.outputs import write_shape
    from hndf_med.analysis.store import read_study
    from hndf_med.geometry.validity import crossing_pairs
    from hndf_med.jobs.runs import check_file

    out = Path(out)
    model = read_study(study).shape_model
    check_file(out, inputs=[study])
    if len(weights) > len(model.modes) or not all(map(math.isfinite, weights)):
        raise InputError(f"{study}: has {len(model.modes)} modes. Give at most that many --weights, all finite.")
    if out.exists() and not overwrite:
        raise InputError(f"{out}: exists. Use another --out, or --overwrite.")

    mesh = model.mesh(np.array(weights, dtype=float))
    if crossings := len(crossing_pairs(mesh)):
        _logger.warning("warning: %d pairs of triangles cross, which a linear model cannot prevent.", crossings)
    write_shape(out, mesh, model)
    return out
