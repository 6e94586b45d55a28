"""A trained model's folder, which is safe to share: whatever names or shows a patient is kept beside it."""

import logging
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hndf_med.errors import InputError
from hndf_med.generation.anatomy_generator import AnatomyGenerator
from hndf_med.generation.files import save_generator
from hndf_med.generation.generator import Generator
from hndf_med.io.files import backup_name, has_content
from hndf_med.io.protection import Given, ProtectedFiles
from hndf_med.io.records import RUN_RECORD, read_run, write_record
from hndf_med.io.tables import read_table, write_table
from hndf_med.jobs.bundle_files import write_bundle
from hndf_med.jobs.runs import changed_settings, check_folder, one_run
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.weights import GENERATOR_FILE, MODEL_FILE, load_anatomy, save_anatomy
from hndf_med.report.document import REPORT_FILE
from hndf_med.training.case_list import CASE_LIST, beside, case_list_path, is_case_list

_HISTORY = "history.csv"
_WEIGHTS = (MODEL_FILE, GENERATOR_FILE)

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainedFolder:
    """Where one training is to put its model.

    Attributes:
        path: The folder.
        settings: All that the model depends on. They name no patient.
        inputs: What the training reads, and so never replaces.
        overwrite: Replace another model, and files that no training wrote.
    """

    path: Path
    settings: Mapping[str, Any]
    inputs: Sequence[Given]
    overwrite: bool

    @property
    def work(self) -> Path:
        """Where an unfinished training keeps its patients' shapes and fits."""
        return beside(self.path, ".{}.unfinished")

    def is_finished(self) -> bool:
        """Whether the folder holds this very model, whole, and it is not to be made anew."""
        is_whole = (self.path / MODEL_FILE).exists() and not any(map(self._is_damaged, _WEIGHTS))
        return is_whole and changed_settings(self.path, self.settings) == {} and not self.overwrite

    def wants_generator(self, base: Anatomy | None) -> bool:
        """Whether the folder holds `base`, and no sound generator for it."""
        if base is None or ((self.path / GENERATOR_FILE).exists() and not self._is_damaged(GENERATOR_FILE)):
            return False
        with suppress(InputError):
            return load_anatomy(self.path).hash == base.hash
        return False

    def check(self, *, adding: bool) -> None:
        """Refuse now what would otherwise be refused after the training. Weights that are damaged may be replaced."""
        destination = check_folder("train", self.path, inputs=self.inputs, overwrite=self.overwrite)
        case_list = case_list_path(self.path)
        destination.inputs.refuse(self.path / _HISTORY)
        destination.check([case_list], ours={case_list} if is_case_list(case_list) else set())

        holds_model = (self.path / MODEL_FILE).exists() and not self._is_damaged(MODEL_FILE)
        if holds_model and changed_settings(self.path, self.settings) != {} and not (adding or self.overwrite):
            raise InputError(f"{self.path}: holds another model. Use another --out, or --overwrite.")

        if destination.inputs.within_out:
            _logger.warning("%s: holds inputs of this training. Move them out before you share it.", self.path)

    def move_names_out(self) -> None:
        """Version 0.1 kept its list of cases, a report that repeats it, and its unfinished work in the folder."""
        shutil.rmtree(self.path / ".unfinished", ignore_errors=True)
        run = read_run(self.path)
        if run is None or CASE_LIST not in run.files:
            return

        for file in [*sorted(self.path.glob(f"{CASE_LIST}*")), *self.path.glob(REPORT_FILE)]:
            wanted = beside(self.path, "{}." + file.name)
            target = backup_name(wanted) if wanted.exists() else wanted
            shutil.move(file, target)
            _logger.warning("%s names patients, and was moved out of the model's folder to %s.", file.name, target)

        files = {name: digest for name, digest in run.files.items() if name != CASE_LIST}
        write_record(self.path / RUN_RECORD, replace(run, files=files))

    def write(
        self,
        model: Anatomy,
        generator: Generator | AnatomyGenerator | None,
        histories: Mapping[str, Sequence[Mapping[str, Any]]],
        *,
        adding: bool,
    ) -> None:
        """`histories` go by organ. When `adding` a generator, the model's own history is kept."""
        history: list[Mapping[str, Any]] = [
            {"organ": organ, **row} if len(histories) > 1 else row for organ, rows in histories.items() for row in rows
        ]
        if adding and (self.path / _HISTORY).is_file():
            earlier = [row for row in read_table(self.path / _HISTORY) if row.get("stage") != "diffusion"]
            history = [*earlier, *history]

        # The run is not told its inputs, since it would record the names of those that lie in the folder.
        inputs = ProtectedFiles(self.inputs, self.path)
        with one_run("train", self.path, self.settings, overwrite=self.overwrite) as staged:
            save_anatomy(model, staged / MODEL_FILE)
            if generator:
                save_generator(generator, staged / GENERATOR_FILE)
            write_table(staged / _HISTORY, history)
            write_bundle(staged, model, generator)

            for file in staged.rglob("*"):
                inputs.refuse(self.path / file.relative_to(staged))
            for name in filter(self._is_damaged, _WEIGHTS):
                if not zipfile.is_zipfile(self.path / name):  # cut short, and not worth a backup
                    (self.path / name).unlink(missing_ok=True)

    def _is_damaged(self, name: Path) -> bool:
        """Whether a file that a training wrote here is gone, or is no longer as it was written."""
        run = read_run(self.path)
        written = run.files.get(name.as_posix()) if run else None
        return written is not None and not has_content(self.path / name, written)
