"""The types of options that several jobs have."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeAlias

Inputs: TypeAlias = Sequence[str | Path] | str | Path
Labels: TypeAlias = Sequence[str | int] | str | int
Split: TypeAlias = Literal["training", "validation", "test", "all"]
MeshFormat: TypeAlias = Literal["vtp", "vtk", "ply", "obj", "stl"]
Space: TypeAlias = Literal["LPS", "RAS"]

STL_WARNING = "warning: STL does not number its vertices, so these meshes lose their correspondence."
