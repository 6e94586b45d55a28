"""Where the MONAI bundles that ship with the package are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
BUNDLES = _PACKAGE / "bundles" if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent / "bundles"  # in a checkout
