"""Runs that meet their own inputs, earlier runs or each other in a folder."""

import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from hndf_med.errors import InputError
from hndf_med.io.discovery import find_cases
from hndf_med.io.records import case_records, read_run
from hndf_med.io.tables import read_table
from hndf_med.jobs.batch import Batch, Task, run_batch
from hndf_med.jobs.results import CaseResult
from hndf_med.jobs.runs import check_file, occupying, one_run


def write(folder, **texts):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / f"{name}.nii").write_text(text)
    return folder


def shout(given, out, *, masks=False, before=lambda case: None, **changes):
    """A job that writes each input in capitals. Inputs that differ only in letter case are copies."""

    def work(case, staged):
        before(case)
        text = case.path.read_text().upper()
        (staged / f"{case.name}.txt").write_text(text)
        if masks:
            write(staged / "masks", **{case.name: text})
        return CaseResult(case.name, "ok", fingerprint=text)

    batch = Batch("shout", out, work, {"model": 1, "masks": masks}, shared=["model"])
    return run_batch(replace(batch, **changes), find_cases(given))


def summary(out, column="status"):
    return {row["case"]: row[column] for row in read_table(out / "summary.csv")}


def litter(out):
    return [path.name for path in out.rglob("*") if path.name.startswith(".") or ".bak" in path.name]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("route", ["plain", "dots", "linked folder", "linked file", "linked output"])
def test_no_option_replaces_an_input(route, overwrite, tmp_path):
    out = tmp_path / "project"
    masks = write(out / "masks", a="mine")
    (tmp_path / "link").symlink_to(masks)
    (tmp_path / "a.nii").symlink_to(masks / "a.nii")
    if route == "linked output":
        out = write(tmp_path / "elsewhere")
        (out / "masks").symlink_to(masks)
    given = {"dots": masks / ".." / "masks", "linked folder": tmp_path / "link", "linked file": tmp_path / "a.nii"}

    with pytest.raises(InputError, match="is an input") as refusal:
        shout(given.get(route, masks), out, masks=True, overwrite=overwrite)
    assert "overwrite" not in str(refusal.value).removeprefix(str(out))
    shout(masks, out)
    assert (masks / "a.nii").read_text() == "mine" and summary(out) == {"a": "ok"} and not litter(out)


def test_an_earlier_runs_inputs_are_safe_even_when_the_folder_has_moved(tmp_path):
    shout(write(tmp_path / "old/masks", a="mine"), tmp_path / "old")
    out = (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(InputError, match="is an input"):
        shout(write(tmp_path / "other", a="x"), out, masks=True, settings={"model": 2}, overwrite=True)
    assert (out / "masks/a.nii").read_text() == "mine"


def test_an_input_that_equals_its_result_does_not_become_ours(tmp_path):
    masks = write(tmp_path / "masks", a="LOUD")
    shout(masks, tmp_path, masks=True)
    shout(masks, tmp_path)
    assert (masks / "a.nii").read_text() == "LOUD"


def test_other_inputs_are_safe_from_every_kind_of_run(tmp_path):
    table = tmp_path / "summary.csv"
    table.write_text("mine")
    with pytest.raises(InputError, match="is an input"):
        shout(write(tmp_path / "in", a="a"), tmp_path, inputs=[table], overwrite=True)
    with pytest.raises(InputError, match="is an input"), one_run("x", tmp_path, {}, inputs=[None, "liver", table]):
        pass
    with pytest.raises(InputError, match="is an input"):
        check_file(tmp_path / "in/../summary.csv", inputs=[tmp_path])
    assert table.read_text() == "mine"


def test_a_manifest_is_an_input_too(tmp_path):
    listing = json.dumps({"training": [{"label": "a.nii"}]})
    (write(tmp_path, a="a") / "run.json").write_text(listing)
    with pytest.raises(InputError, match="is an input"):
        shout(tmp_path / "run.json", tmp_path, overwrite=True)
    assert (tmp_path / "run.json").read_text() == listing
    shout(tmp_path / "run.json", tmp_path / "out")
    assert case_records(tmp_path / "out")["a"].case.path == tmp_path / "a.nii"


def test_a_result_that_is_now_an_input_is_not_dropped(tmp_path):
    shout(write(tmp_path / "in", a="a", b="b"), out := tmp_path / "out")
    with pytest.raises(InputError, match="is an input"):
        shout(tmp_path / "in/b.nii", out, inputs=[out / "a.txt"], settings={"model": 2}, overwrite=True)
    assert list(summary(out)) == ["a", "b"]


def test_a_run_may_write_within_a_folder_that_it_reads(tmp_path):
    write(tmp_path, a="a")
    for text in ("first", "second"):
        with one_run("x", tmp_path / "study", {}, inputs=[tmp_path]) as staged:
            (staged / "result.txt").write_text(text)
    assert (tmp_path / "study/result.txt").read_text() == "second"


def test_results_are_cases_only_when_given_on_purpose(tmp_path):
    same = write(tmp_path / "same", a="a")
    for _ in range(2):
        shout(same, same, masks=True)
    assert summary(same) == {"a": "ok"}
    for given, found in ((same, same / "a.nii"), (tmp_path, same / "a.nii"), (same / "masks", same / "masks/a.nii")):
        assert [case.path for case in find_cases(given)] == [found]
    with pytest.raises(InputError, match="one of the results"):
        shout(same / "masks", same, overwrite=True)


def test_a_file_keeps_its_name(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    shout(write(data / "s1", x="one"), out)
    write(data / "s2", x="two")
    (tmp_path / "link").symlink_to(data)
    for given in (data, data / "s2", tmp_path / "link", data.rename, tmp_path / "moved/s2"):
        shout(given(tmp_path / "moved") if callable(given) else given, out)
        assert summary(out) == {"x": "ok", "s2_x": "ok"}
    assert (out / "x.txt").read_text() == "ONE"


def test_a_failed_case_keeps_its_line_until_it_is_mended(tmp_path):
    out = tmp_path / "out"
    (write(tmp_path / "s1") / "a.tif").touch()
    shout(tmp_path / "s1", out)
    shout(write(tmp_path / "s2", a="other"), out)
    assert summary(out) == {"a": "failed", "a_2": "ok"}
    shout(write(tmp_path / "s1", a="converted"), out)
    assert summary(out) == {"a": "ok", "a_2": "ok"}


def test_later_copies_are_warned_of_for_as_long_as_they_are_copies(tmp_path):
    out = tmp_path / "out"
    result = shout([write(tmp_path / "1", z="x") / "z.nii", write(tmp_path / "1", m="X") / "m.nii"], out)
    assert [case.status for case in result.cases] == ["warning", "ok"]
    shout(write(tmp_path / "2", a="x", m="X"), out)
    assert summary(out) == {"a": "warning", "m": "ok", "m_2": "warning", "z": "warning"}
    assert "copy of m," in summary(out, "message")["a"]
    shout(write(tmp_path / "1", m="changed"), out)
    assert summary(out) == {"a": "warning", "m": "ok", "m_2": "warning", "z": "ok"}


def test_a_copy_of_a_case_from_the_first_release_is_known_by_its_bytes(tmp_path):
    out = tmp_path / "out"
    reading = {"labels": [], "side": None, "flip": None}
    shout(write(tmp_path / "1", z="x"), out, settings={"model": 1, **reading})
    record = json.loads((out / "records/z.json").read_text())
    del record["origin"]["fingerprint"], record["origin"]["arrival"]
    (out / "records/z.json").write_text(json.dumps(record))
    shout(write(tmp_path / "2", a="x"), out, settings={"model": 1, "reading": reading})
    assert summary(out) == {"a": "warning", "z": "ok"}


@pytest.mark.parametrize("name", ["n" * 242, "n" * 251, "é" * 123])
def test_a_name_that_is_too_long_fails_alone(name, tmp_path):
    for _ in range(2):
        (failed,) = shout(write(tmp_path / "in", a="a", **{name: "b", "m" * 240: "c"}), tmp_path / "out").failed
    assert "too long" in failed.message
    assert summary(tmp_path / "out") == {"a": "ok", "m" * 240: "ok", name: "failed"}


def test_runs_at_once_name_their_cases_apart_and_share_one_summary(tmp_path):
    out = tmp_path / "out"
    all_begun = threading.Barrier(4, timeout=60)

    def run(number):
        return shout(write(tmp_path / str(number), a=f"patient {number}"), out, before=lambda case: all_begun.wait())

    with ThreadPoolExecutor(4) as pool:
        names = [result.cases[0].case for result in pool.map(run, range(4))]
    assert summary(out) == dict.fromkeys(["a", "a_2", "a_3", "a_4"], "ok") and not litter(out)
    assert [(out / f"{name}.txt").read_text() for name in names] == [f"PATIENT {number}" for number in range(4)]


ARRAY_JOB = """
import sys, time
from pathlib import Path
from test_shared_folders import shout

print(flush=True)
input()
result = shout(sys.argv[1], Path(sys.argv[2]), before=lambda case: (print(case.name + "\\n", end=""), time.sleep(0.02)))
assert len(result.cases) == 20 and not result.failed
"""


def test_processes_with_the_same_inputs_do_each_case_once(tmp_path):
    inputs = write(tmp_path / "in", **{f"p{number:02}": str(number) for number in range(20)})
    command = [sys.executable, "-c", f"import sys; sys.path[:0] = {sys.path!r}\n{ARRAY_JOB}", inputs, tmp_path / "out"]
    jobs = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    for job in jobs:
        job.stdout.readline()
    for job in jobs:
        os.write(job.stdin.fileno(), b"\n")
    done = [name for job in jobs for name in job.communicate()[0].split()]
    assert [job.returncode for job in jobs] == [0, 0]
    assert sorted(done) == list(summary(tmp_path / "out")) and len(done) == 20 and not litter(tmp_path / "out")


def test_a_run_that_would_undo_one_under_way_stops(tmp_path):
    inputs, out = write(tmp_path / "in", a="a"), tmp_path / "out"

    def intrude(case):
        with pytest.raises(InputError, match="another shout is writing"):
            shout(inputs, out, settings={"model": 2}, overwrite=True)

    assert not shout(inputs, out, before=intrude).failed


def test_other_jobs_have_their_folder_to_themselves(tmp_path):
    def second():
        with one_run("train", tmp_path, {}):
            pass

    with occupying("train", tmp_path), ThreadPoolExecutor(1) as pool:
        with pytest.raises(InputError, match="another train is writing"):
            pool.submit(second).result()
        second()
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"]


def draw(out, count, seed=0, *, stop_at=None, overwrite=False):
    drawn = []

    def work(task, staged):
        if task.name == stop_at:
            raise KeyboardInterrupt
        drawn.append(task.name)
        write(staged / "meshes", **{task.name: f"{seed} {task.name}"})
        return CaseResult(task.name, "ok", values={"size": 1})

    columns = ("size", "status", "message")
    batch = Batch("draw", out, work, {"seed": seed}, columns, shared=["seed"], is_whole_set=True, overwrite=overwrite)
    run_batch(batch, [Task(f"s{number}") for number in range(count)])
    return sorted(drawn)


def test_a_set_without_inputs_resumes_and_grows(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        draw(tmp_path, 3, stop_at="s2")
    assert draw(tmp_path, 4) == ["s2", "s3"]
    assert list(read_table(tmp_path / "summary.csv")[0]) == ["case", "size", "status", "message"]


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize(("count", "seed"), [(2, 0), (3, 1)])
def test_a_set_is_dropped_only_when_asked(count, seed, is_older, tmp_path):
    draw(tmp_path, 3)
    if is_older:  # run.json lists the meshes, and there are no records
        run = json.loads((tmp_path / "run.json").read_text())
        for record in case_records(tmp_path).values():
            run["files"] |= record.files
        (tmp_path / "run.json").write_text(json.dumps(run))
        shutil.rmtree(tmp_path / "records")

    with pytest.raises(InputError, match="--overwrite"):
        draw(tmp_path, count, seed)
    assert read_run(tmp_path).is_intact(tmp_path) and len(list(tmp_path.glob("meshes/*"))) == 3
    draw(tmp_path, count, seed, overwrite=True)
    assert [file.read_text() for file in sorted(tmp_path.glob("meshes/*"))] == [f"{seed} s{k}" for k in range(count)]
