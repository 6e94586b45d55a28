"""The `demo` command."""

import logging
from pathlib import Path

from hndf_med.errors import InputError

_SPACING_MM = (0.8, 0.8, 1.5)  # an ordinary abdominal CT

_logger = logging.getLogger(__name__)


def demo(
    *, model: str | Path = "pancreas", out: str | Path = "demo", count: int = 3, seed: int = 0, overwrite: bool = False
) -> Path:
    """Try it with no data: generate organs, turn them into masks, register those and write a report.

    Args:
        model: pancreas, liver, or a trained model's folder.
        out: The output folder.
        count: How many organs.
        seed: Another seed gives other organs.
        overwrite: Replace the results of a demo with other options.
    """
    from hndf_med.jobs.generate import generate
    from hndf_med.jobs.register import register
    from hndf_med.jobs.report import report

    generated = Path(out, "generated")
    _logger.info("Generating organs and their masks in %s.", generated)
    generate(model=model, count=count, seed=seed, spacing_mm=_SPACING_MM, out=generated, overwrite=overwrite)

    registered = Path(out, "registered")
    _logger.info("Registering the masks in %s.", registered)
    result = register(generated / "masks", model=model, out=registered, overwrite=overwrite)
    if result.failed:
        raise InputError(result.failed[0].message)
    for case in result.cases:
        dice = case.values["dice"]
        _logger.info("    %s: %s, Dice %.3f, %.2f mm", case.case, case.status, dice, case.values["assd_mm"])

    page = report(registered, overwrite=overwrite)
    _logger.info("Open this in a browser:")
    return page.resolve()
