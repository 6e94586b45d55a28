"""Write api.md, the reference of the public Python names, from their docstrings.

python docs/api.py
"""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from docstring_parser import Docstring, DocstringStyle, parse

import hndf_med
from hndf_med import settings, transforms
from hndf_med.analysis.study import Study
from hndf_med.api.results import Scores
from hndf_med.geometry.volume import Grid, Volume
from hndf_med.model.warp import Warp
from hndf_med.volumetric.tetrahedra import Tetrahedra

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """# Python names

`python docs/api.py` writes this page from the docstrings. [Work in Python](python.md) shows the names in use.

[Models and results](#models-and-results) · [Jobs](#jobs) · [Values](#values) · [Transforms](#transforms) ·
[Settings](#settings)"""

# Members that serve the package's own layers, and that a release does not promise to keep.
INTERNAL = re.compile(
    r"(Model|Registrations|Samples)\.of|CaseResult\.\w+"
    r"|\w+\.(anatomy|organ_model|model_hash|sampler|arrays|from_arrays|forms|reading|cropped_mask|without_mesh)"
    r"|\w+\.(fit_file|seen_part|face_areas|face_normals|vertex_areas|box_centre|voxel_mm3|is_quadratic)|Study\.organs"
)


def sections() -> Iterator[tuple[str, str, list[Any]]]:
    """Each section's title, its first sentence, and its functions and classes."""
    exported = [getattr(hndf_med, name) for name in sorted(hndf_med.__all__, key=str.lower)]
    exported = [each for each in exported if not inspect.ismodule(each)]
    jobs = [each for each in exported if each.__module__.startswith(("hndf_med.jobs", "hndf_med.report"))]
    others = [each for each in exported if each not in jobs and each.__module__ != settings.__name__]
    yield "Models and results", "Import these from `hndf_med`.", others
    yield "Jobs", "Import these from `hndf_med`. Each function is a [command](commands.md).", jobs

    values = [Grid, Scores, Study, Tetrahedra, Volume, Warp]
    yield "Values", "Results hold these. You need not import them.", values

    yield "Transforms", "Import these from `hndf_med.transforms`.", [getattr(transforms, n) for n in transforms.__all__]

    classes = [each for each in vars(settings).values() if dataclasses.is_dataclass(each)]
    yield "Settings", "Import these from `hndf_med.settings`.", classes


def entry(thing: Any) -> Iterator[str]:
    """The paragraphs on one function or class."""
    yield f"### {thing.__name__}"
    if is_called_by_users(thing):
        yield f"```py\n{wrapped_call(thing.__name__, parameters(thing))}\n```"
    yield from described(thing, with_arguments=is_called_by_users(thing))

    for name, member in members(thing).items():
        is_method = inspect.isroutine(member) and not isinstance(member, cached_property)
        call = f"({', '.join(parameters(getattr(thing, name)))})" if is_method else ""
        if not member.__doc__:
            raise SystemExit(f"{thing.__name__}.{name} needs a docstring, or a place in INTERNAL.")
        first, *rest = described(member)
        yield f"**`.{name}{call}`**: {first}"
        yield from rest


def is_called_by_users(thing: Any) -> bool:
    """Results are made by the package, so their constructors are left out."""
    if not inspect.isclass(thing):
        return True
    is_option = thing.__module__.startswith((transforms.__name__, settings.__name__)) and not issubclass(thing, Warning)
    return is_option or thing in (hndf_med.RegisteredFolder, hndf_med.Surface)


def members(thing: Any) -> dict[str, Any]:
    """A class's public methods and properties. A transform's are MONAI's usual ones."""
    if not inspect.isclass(thing) or thing.__module__.startswith(transforms.__name__):
        return {}
    found = {name: member for owner in reversed(own_classes(thing)) for name, member in vars(owner).items()}
    return {
        name: member
        for name, member in found.items()
        if inspect.isroutine(member) or isinstance(member, property)
        if not name.startswith("_") and not INTERNAL.fullmatch(f"{thing.__name__}.{name}")
    }


def own_classes(kind: type) -> list[type]:
    """The class and those of its bases that belong to this package."""
    return [owner for owner in kind.__mro__ if owner.__module__.startswith("hndf_med.")]


def parameters(function: Any) -> list[str]:
    """As they would be written in a definition, without their types."""
    words = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")

        default = parameter.default
        if dataclasses.is_dataclass(default):
            words.append(f"{name}={type(default).__name__}()")
        elif isinstance(default, tuple) and any(map(dataclasses.is_dataclass, default)):
            words.append(f"{name}=(...)")
        elif name != "self":
            words.append(str(parameter.replace(annotation=parameter.empty)))
    return words


def wrapped_call(name: str, words: list[str], width: int = 110) -> str:
    lines = [f"{name}("]
    for word in words:
        if len(lines[-1]) + len(word) > width:
            lines.append("    ")
        lines[-1] += f"{word}, "
    return "\n".join(line.rstrip() for line in lines).rstrip(",") + ")"


def described(thing: Any, *, with_arguments: bool = True) -> list[str]:
    """A docstring's paragraphs, with its arguments and attributes as a list."""
    text = docstring(thing)
    fields = text.params
    if inspect.isclass(thing):
        inherited = (field for base in own_classes(thing)[1:] for field in docstring(base).params)
        fields = [*fields, *(field for field in inherited if field.args[0] == "attribute")]

    shown = (field for field in fields if with_arguments or field.args[0] == "attribute")
    items = [f"- `{field.arg_name}`: {one_line(field.description)}" for field in shown]
    paragraphs = [text.short_description, text.long_description, "\n".join(items)]
    if text.returns:
        paragraphs.append(f"Returns: {one_line(text.returns.description)}")
    paragraphs += [f"Raises `{error.type_name}`: {one_line(error.description)}" for error in text.raises]
    paragraphs += [f"```pycon\n{example.description}\n```" for example in text.examples]
    return [paragraph for paragraph in paragraphs if paragraph]


def docstring(thing: Any) -> Docstring:
    return parse(inspect.cleandoc(thing.__doc__ or ""), DocstringStyle.GOOGLE)


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def reference() -> str:
    paragraphs = [INTRODUCTION]
    for title, sentence, things in sections():
        paragraphs += [f"## {title}", sentence, *(paragraph for thing in things for paragraph in entry(thing))]
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
