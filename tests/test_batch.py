import errno
import json
import subprocess
import sys
from dataclasses import replace

import pytest

from hndf_med.errors import InputError
from hndf_med.io.discovery import find_cases
from hndf_med.io.tables import read_table
from hndf_med.jobs.batch import Batch, run_batch
from hndf_med.jobs.results import CaseResult
from hndf_med.jobs.runs import one_run


class Shout:
    """A job that copies each input in capitals, and remembers which cases it did."""

    def __init__(self, root):
        self.inputs, self.out, self.trouble = root / "in", root / "out", {}
        self.inputs.mkdir()
        for name in "abc":
            (self.inputs / f"{name}.nii").write_text(name)

    def work(self, case, staged):
        self.done.append(case.name)
        (staged / f"{case.name}.txt").write_text(case.path.read_text().upper())
        if case.name in self.trouble:
            raise self.trouble[case.name]
        return CaseResult(case.name, "ok", values={"length": case.path.stat().st_size})

    def __call__(self, inputs=None, **changes):
        self.done = []
        batch = Batch("shout", self.out, self.work, {"model": 1, "loud": 1}, columns=["length"], shared=["model"])
        self.result = run_batch(replace(batch, **changes), find_cases(inputs or self.inputs))
        return sorted(self.done)

    def statuses(self):
        return {row["case"]: row["status"] for row in read_table(self.out / "summary.csv")}

    def files(self):
        return {path: path.read_bytes() for path in self.out.rglob("*") if path.is_file()}


@pytest.fixture
def shout(tmp_path):
    return Shout(tmp_path)


def test_a_second_run_does_nothing_and_changes_nothing(shout):
    assert shout() == ["a", "b", "c"]
    files, result = shout.files(), shout.result
    assert shout() == []
    assert (shout.files(), shout.result) == (files, result)


def test_only_missing_and_stale_cases_are_redone(shout):
    shout()
    (shout.out / "a.txt").unlink()
    (shout.inputs / "b.nii").write_text("new")
    assert shout() == ["a", "b"]
    assert (shout.out / "b.txt").read_text() == "NEW"


def test_other_settings_make_every_case_stale(shout):
    shout()
    assert shout(settings={"model": 1, "loud": 2}) == ["a", "b", "c"]


def test_asking_for_more_outputs_redoes_cases_and_asking_for_fewer_does_not(shout):
    shout()
    assert shout(extras=["masks"]) == ["a", "b", "c"]
    assert shout() == []


@pytest.mark.parametrize("error", [InputError("b.nii: bad"), ZeroDivisionError("two\nlines")])
def test_a_bad_case_fails_alone_leaves_no_file_and_is_tried_again(shout, error):
    shout.trouble = {"b": error}
    shout()
    assert shout.statuses() == {"a": "ok", "b": "failed", "c": "ok"}
    assert not (shout.out / "b.txt").exists()
    assert "b.nii" in shout.result.failed[0].message and "\n" not in shout.result.failed[0].message
    shout.trouble = {}
    assert shout() == ["b"]


def test_messages_and_notes_name_options_as_flags():
    result = CaseResult("a", "warning", "try `side='left'`", {"notes": "took `label=[1, 2]`", "dice": 1.0})
    assert (result.message, result.values) == ("try --side left", {"notes": "took --label 1 2", "dice": 1.0})


def test_a_case_that_now_fails_loses_its_outdated_files(shout):
    shout()
    (shout.inputs / "b.nii").write_text("")
    shout()
    assert shout.statuses()["b"] == "failed" and not (shout.out / "b.txt").exists()


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_run_that_was_stopped_is_finished_by_the_next(shout, error):
    shout.trouble = {"c": error}
    with pytest.raises(type(error)):
        shout()
    shout.trouble = {}
    assert shout() == ["c"]
    assert shout.statuses() == dict.fromkeys("abc", "ok")
    assert sorted(p.name for p in shout.out.iterdir()) == [
        "a.txt",
        "b.txt",
        "c.txt",
        "records",
        "run.json",
        "summary.csv",
    ]


def test_files_that_the_user_edited_are_kept(shout):
    shout()
    (shout.out / "a.txt").write_text("mine")
    (shout.out / "summary.csv").write_text("case,group\n")
    assert shout() == ["a"]
    assert (shout.out / "a.txt.bak1").read_text() == "mine"
    assert (shout.out / "summary.csv.bak1").read_text() == "case,group\n"
    assert (shout.out / "a.txt").read_text() == "A"


def test_a_file_of_the_users_in_the_way_fails_its_case_unless_overwritten(shout):
    shout.out.mkdir()
    (shout.out / "a.txt").write_text("mine")
    shout()
    assert (shout.out / "a.txt").read_text() == "mine"
    assert "--overwrite" in shout.result.failed[0].message
    assert shout(overwrite=True) == ["a"]


def test_someone_elses_folder_is_refused_before_any_work(shout):
    shout.out.mkdir()
    (shout.out / "summary.csv").write_text("mine")
    with pytest.raises(InputError, match="overwrite"):
        shout()
    assert shout.done == [] and (shout.out / "summary.csv").read_text() == "mine"
    shout(overwrite=True)
    with pytest.raises(InputError, match="results of shout"), one_run("whisper", shout.out, {}):
        pass


def test_a_later_input_of_the_same_name_does_not_displace_the_first(shout, tmp_path):
    shout()
    other = tmp_path / "a.nii"
    other.write_text("other")
    assert shout(other) == ["a_2"]
    assert shout(other) == []
    assert list(shout.statuses()) == ["a", "a_2", "b", "c"]
    assert (shout.out / "a.txt").read_text() == "A"


def test_inputs_that_have_moved_keep_their_names(shout, tmp_path):
    shout()
    shout(shout.inputs.rename(tmp_path / "moved"))
    assert list(shout.statuses()) == ["a", "b", "c"]


def test_a_folder_never_mixes_models(shout):
    shout()
    other = {"model": 2, "loud": 1}
    with pytest.raises(InputError, match="another --model"):
        shout(shout.inputs / "a.nii", settings=other)
    assert (shout.out / "b.txt").exists()
    shout(shout.inputs / "a.nii", settings=other, overwrite=True)
    assert list(shout.statuses()) == ["a"] and not (shout.out / "b.txt").exists()


def test_a_folder_from_a_newer_version_is_refused(shout):
    shout()
    record = json.loads((shout.out / "run.json").read_text())
    (shout.out / "run.json").write_text(json.dumps(record | {"hndf_med_format": 99}))
    with pytest.raises(InputError, match="newer"):
        shout()


SCRIPT = """
import os, signal, sys
from pathlib import Path
from hndf_med.io.discovery import find_cases
from hndf_med.jobs.batch import Batch
from hndf_med.jobs.results import CaseResult
from hndf_med.jobs.batch import run_batch

def work(case, staged):
    (staged / f"{case.name}.txt").write_text(case.path.read_text().upper())
    if case.name == "b":
        os.kill(os.getpid(), signal.SIGKILL)
    return CaseResult(case.name, "ok", values={"length": 1})

run_batch(Batch("shout", Path(sys.argv[2]), work, {"model": 1, "loud": 1}), find_cases(sys.argv[1]))
"""


def test_a_killed_run_is_finished_by_the_next_and_leaves_no_litter(shout, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert subprocess.run([sys.executable, "-c", SCRIPT, shout.inputs, shout.out]).returncode == -9
    assert not (shout.out / "b.txt").exists()
    assert shout() == ["b", "c"]
    assert not list(shout.out.rglob(".*"))
