"""The `manifest` command."""

import hashlib
import json
import os
from pathlib import Path

from hndf_med.errors import InputError, refuse
from hndf_med.jobs.options import Labels


def manifest(
    data: str | Path,
    *,
    out: str | Path,
    label: Labels = (),
    test_share: float = 0.0,
    about: str | Path | None = None,
    overwrite: bool = False,
) -> Path:
    """List a folder's masks or meshes in a Decathlon manifest, split into training and test cases.

    A case's side of the split follows from its name alone, so adding cases later moves none.

    Args:
        data: The folder of masks.
        out: The JSON file to write. Its paths start from its own folder.
        label: The organ's label numbers or segment names.
        test_share: The share of cases, roughly, to hold out.
        about: A JSON file whose fields, such as the source, the licence and the labels' names, are copied in.
        overwrite: Replace a different file at OUT.
    """
    refuse((not 0 <= test_share < 1, f"--test-share is {test_share}. Give a share from 0 up to, but not including, 1."))
    from hndf_med.io.discovery import find_cases
    from hndf_med.io.files import place_of
    from hndf_med.io.labels import as_labels
    from hndf_med.io.text import read_json, write_text
    from hndf_med.jobs.runs import check_file

    out = Path(out)
    labels = as_labels(label)
    cases = find_cases(data, labels=labels, split="all")
    check_file(out, inputs=[*cases, about])

    lists: dict[str, list[dict[str, str]]] = {"training": [], "test": []}
    for case in cases:
        path = Path(os.path.relpath(place_of(case.path), out.parent.resolve()))
        side = "test" if _lot(case.name) < test_share else "training"
        lists[side].append({"case": case.name, "label": path.as_posix()})

    fields = read_json(Path(about)) if about else {}
    if not isinstance(fields, dict):
        raise InputError(f'{about}: does not hold named fields. Write it as {{"licence": "..."}}.')
    if labels:
        fields["organ_labels"] = [int(name) if name.isdecimal() else name for name in labels]
    fields |= {"numTraining": len(lists["training"]), "numTest": len(lists["test"]), **lists}

    if out.exists() and not overwrite and read_json(out) != fields:
        raise InputError(f"{out}: exists, and lists other cases or labels. Use another --out, or --overwrite.")
    write_text(out, json.dumps(fields, indent=1, ensure_ascii=False) + "\n")
    return out


def _lot(name: str) -> float:
    """A number from 0 up to 1 that follows from the name alone."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4]) / 2**32
