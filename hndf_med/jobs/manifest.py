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
    from hndf_med.io.labels import as_labels
    from hndf_med.io.text import read_json, write_text

    out, labels = Path(out), as_labels(label)
    fields = read_json(Path(about)) if about else {}
    if not isinstance(fields, dict):
        raise InputError(f'{about}: does not hold named fields. Write it as {{"licence": "..."}}.')
    lists: dict[str, list[dict[str, str]]] = {"training": [], "test": []}
    for case in find_cases(data, labels=labels):
        lot = int.from_bytes(hashlib.sha256(case.name.encode()).digest()[:4]) / 2**32
        path = Path(os.path.relpath(case.path.parent.resolve() / case.path.name, out.parent.resolve()))
        lists["test" if lot < test_share else "training"].append({"case": case.name, "label": path.as_posix()})
    fields |= {"organ_labels": [int(name) if name.isdecimal() else name for name in labels]} if labels else {}
    fields |= {"numTraining": len(lists["training"]), "numTest": len(lists["test"]), **lists}
    if out.exists() and not overwrite and read_json(out) != fields:
        raise InputError(f"{out}: exists, and lists other cases or labels. Use another --out, or --overwrite.")
    write_text(out, json.dumps(fields, indent=1, ensure_ascii=False) + "\n")
    return out
