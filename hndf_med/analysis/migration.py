"""Bring the description in a study file of format 1 up to date. Its arrays stay as they are."""

from typing import Any

Fields = dict[str, Any]


def from_format_1(value: Any) -> Any:
    """Format 1 had one measure, the volume, and tested independent cases with no confidence intervals."""
    match value:
        case ["tuple", items]:
            return ["tuple", [from_format_1(item) for item in items]]
        case ["Study", {"effects": effects, "cases": cases, **rest}]:
            return ["Study", rest | {"tests": from_format_1(effects), "cases": from_format_1(cases)}]
        case ["CaseScore", {"volume_ml": volume_ml, **rest}]:
            return ["CaseScore", rest | {"measures": {"volume_ml": volume_ml}}]
        case ["Baseline", {"norms": ["Norms", spread], **rest}]:
            return ["Baseline", rest | {"spread": ["UsualSpread", spread]}]
        case ["Effect", fields]:
            return ["Effect", _effect(**fields)]
    return value


def _effect(*, column: str, groups: Any, volume_ml: float, volume_p: float, **rest: Any) -> Fields:
    return rest | {
        "name": "groups" if groups else "regression",
        "steps": ["tuple", [["Step", {"column": column, "groups": groups}]]],
        "measures": ["tuple", [["MeasureTest", {"measure": "volume_ml", "p": volume_p, "estimate": volume_ml}]]],
        "patients": len(rest["values"]),
        "shuffled": "cases",
        "contrasts": 1,
        "margin_mm": None,
        "effect_size": None,
    }
