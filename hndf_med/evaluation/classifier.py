"""A classifier two-sample test (Lopez-Paz and Oquab 2017): can a random forest tell generated shapes from real ones?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

from hndf_med.evaluation.realism import Profile, meshed_alike
from hndf_med.geometry.spaces import Array

_TREES = 60
_FOLDS = 5


@dataclass(frozen=True)
class Accuracies:
    """Cross-validated, in per cent: 50 when the forest cannot tell, and 100 when it always can.

    Attributes:
        classifier_form: From `generation.measures.form_measures`.
        classifier_texture: From `texture_measures`. NaN unless all meshes have equally many triangles.
    """

    classifier_form: float
    classifier_texture: float


def accuracies(generated: Sequence[Profile], real: Sequence[Profile]) -> Accuracies:
    """For equally many shapes."""
    both = [*generated, *real]
    is_real = np.arange(len(both)) >= len(generated)

    form = _accuracy(np.array([shape.form for shape in both]), is_real)
    texture = _accuracy(np.array([shape.texture for shape in both]), is_real) if meshed_alike(both) else np.nan
    return Accuracies(form, texture)


def _accuracy(measures: Array, is_real: Array) -> float:
    forest = RandomForestClassifier(_TREES, random_state=0)
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    return 100 * float(cross_val_score(forest, np.nan_to_num(measures), is_real, cv=folds).mean())
