"""Which cases of a folder are one organ, given more than once."""

import json
from collections.abc import Mapping

from hndf_med.io.records import Record


def find_copies(records: Mapping[str, Record]) -> dict[str, str]:
    """For each copy, the case that it repeats: the one that came in the earliest run, and then the first by name."""
    made = [name for name, record in records.items() if record.files]
    first_with: dict[str, str] = {}
    copies = {}
    for name in sorted(made, key=lambda name: (records[name].arrival, name)):
        keys = _keys(records[name])
        original = next((first_with[key] for key in keys if key in first_with), name)
        if original != name:
            copies[name] = original
        for key in keys:
            first_with.setdefault(key, original)
    return copies


def _keys(record: Record) -> list[str]:
    """What copies share: their fingerprint, or, since older records have none, the same bytes read the same way."""
    keys = [record.fingerprint] if record.fingerprint else []
    reading = record.settings.get("reading", record.settings)  # preprocess once kept these among its other settings
    if record.content and "labels" in reading:
        labels = reading["labels"] or list(record.case.labels)
        keys.append(json.dumps([record.content, labels, reading.get("side"), reading.get("flip")]))
    return keys
