"""What the cells of a subjects table mean, however they were typed."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from hndf_med.io.cases import case_name
from hndf_med.io.tables import parse_numbers

# "None" is not here, because it is a fair name for a treatment.
_MISSING = re.compile(r"|na|n/a|n\.a\.?|nan|null|\\n|missing|[-.?\u2013\u2014]+|#(n/a|value!|div/0!|ref!|num!|null!)")
_STARTS_AS_NUMBER = re.compile(r"[<>=~\u2264\u2265\s]*[+\-\u2212]?[.,]?\d")
_DICOM_AGE = re.compile(r"(?P<count>\d{3}|\d{1,2}(?= ?Y)) ?(?P<unit>[DWMY])", re.IGNORECASE)
_YEARS_IN = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1.0}


def blank_missing(column: Sequence[str]) -> list[str]:
    """The cells, with every way to say "no value" made empty. Beside a +, a - is a result."""
    results = {"-"} if "+" in column else set()
    return ["" if _MISSING.fullmatch(text.casefold()) and text not in results else text for text in column]


def starts_as_number(text: str) -> bool:
    return bool(_STARTS_AS_NUMBER.match(text))


def read_numbers(column: Sequence[str]) -> list[float]:
    """Plain numbers, and DICOM ages such as 068Y or 018M, which become years."""
    ages = [_DICOM_AGE.fullmatch(text) for text in column]
    numbers = parse_numbers([age["count"] if age else text for age, text in zip(ages, column, strict=True)])
    return [number * (_YEARS_IN[age["unit"].upper()] if age else 1) for age, number in zip(ages, numbers, strict=True)]


def category_key(text: str) -> str:
    """Letter case, spacing and a full stop at the end do not make a new category, nor does 1.0 for 1."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")
    return re.sub(r"^(\d+)[.,]0+$", r"\1", plain)


def loose_name(name: str) -> str:
    """A name without what typing and spreadsheets change: suffixes, letter case, punctuation and leading zeros."""
    return re.sub(r"[\W_]|(?<!\d)0+(?=\d)", "", category_key(case_name(Path(name))))


def some(names: Collection[str], most: int = 3) -> str:
    """The first few names, for a message."""
    return ", ".join([*list(names)[:most], *["..."] * (len(names) > most)])
