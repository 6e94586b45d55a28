"""Move a run's finished files into its folder, with no loss of anything that is the user's."""

from dataclasses import dataclass, replace
from pathlib import Path

from hndf_med.errors import InputError
from hndf_med.io.files import backup_name, content_hash, has_content
from hndf_med.io.protection import ProtectedFiles
from hndf_med.io.records import SUMMARY, Record, read_record, write_record


@dataclass(frozen=True)
class Destination:
    """An output folder, and what may be replaced in it.

    Attributes:
        folder: The output folder.
        inputs: Never replaced or removed.
        overwrite: Replace other files that no record lists.
    """

    folder: Path
    inputs: ProtectedFiles
    overwrite: bool = False

    def publish(self, staged: Path, path: Path, record: Record) -> None:
        """Move the staged files into the folder, in place of those of the record at `path`.

        The record is written before the files arrive, so a kill at any moment leaves only files that a record lists.
        """
        old = read_record(path)
        known = old.files if old else {}
        made = {
            file.relative_to(staged).as_posix(): content_hash(file)
            for file in sorted(staged.rglob("*"))
            if file.is_file()
        }
        changed = [name for name, digest in made.items() if not has_content(self.folder / name, digest)]
        self.check([path, *(self.folder / name for name in changed)], ours={self.folder / name for name in known})

        for name, digest in known.items():
            if name == SUMMARY and name in made and has_content(self.folder / name, digest):
                continue  # others may be reading it, so it is replaced in one step
            if name in changed or name not in made:
                self._retire(self.folder / name, digest)

        # An input that happens to equal a result stays the user's.
        borrowed = {name for name in made.keys() - known.keys() if self.folder / name in self.inputs}
        files = {name: digest for name, digest in made.items() if name not in borrowed}
        write_record(path, replace(record, files=files))

        for name in changed:
            target = self.folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(target)

    def check(self, targets: list[Path], *, ours: set[Path]) -> None:
        """Refuse to replace an input; and, without `overwrite`, any file that is neither in `ours` nor a record."""
        for target in targets:
            self.inputs.refuse(target)
        for target in targets:
            if target.exists() and not self.overwrite and target not in ours and not read_record(target):
                raise InputError(
                    f"{target}: exists and was not written by this job. Use another `out=`, or `overwrite=True`."
                )

    def withdraw(self, path: Path) -> None:
        """Remove a record and its files."""
        if record := read_record(path):
            for name, digest in record.files.items():
                self._retire(self.folder / name, digest)
            path.unlink()

    def _retire(self, path: Path, written: str) -> None:
        """Clear a file away. One that has changed since it was written is someone's work, and is kept as .bakN."""
        if not path.is_file() or path in self.inputs:
            return
        if content_hash(path) == written:
            path.unlink()
        else:
            path.rename(backup_name(path))
