import errno
import os
import subprocess
import sys
from functools import wraps
from pathlib import Path

import pytest

import hndf_med
from hndf_med import kernel_cache
from hndf_med.cli import JOBS, main
from hndf_med.console import speaking
from hndf_med.io.tables import read_table

DOCS = Path(__file__).parents[1] / "docs"
HEAVY = {"torch", "monai", "numba", "scipy", "vtkmodules", "pyvista", "SimpleITK"}


def modules_after(*arguments):
    code = "import sys; from hndf_med.cli import main; assert not main(); print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    code = "import sys; from hndf_med import cli; [cli.main([*job, '--help']) for job in [[], *zip(cli.JOBS)]]"
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)"], text=True)
    assert not set(loaded.splitlines()[-1].split()) & {*HEAVY, "numpy"}


@pytest.mark.parametrize("job", JOBS)
def test_each_job_has_help_and_is_in_the_api_and_the_docs(job, capsys):
    command = job.replace("_", "-")
    assert main([command, "--help"]) == 0
    assert f"Usage: hndf-med {command}" in capsys.readouterr().out
    assert callable(getattr(hndf_med, "write_report" if job == "report" else job))
    assert f"hndf-med {command} " in (DOCS / "commands.md").read_text()


@pytest.mark.parametrize(
    "line",
    [
        "regster x",
        "register x --out o",
        "register x --model pancreas --out o --lable 1",
        "register x --model pancreas --out o --label",
        "register x --model pancreas --out o --format gif",
        "template --model pancreas --out o.vtp --vertices many",
        "train x --out o --representation.points 0",
        "train x --out o --diffusion.learning-rate nan",
        "register x --model pancreas --out o --fit.hybrid.steps -1",
    ],
)
def test_wrong_usage_is_one_line_and_status_2(line, capsys):
    assert main(line.split()) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("generate --model pancreas --count 0", "--count"),
        ("generate --model pancreas --volume-ml 9000", "mL"),
        ("generate --model pancreas --device abacus", "--device abacus"),
        ("generate --model pancreas --device meta", "--device meta"),
        ("template --model pancreas --vertices 3", "vertices"),
        ("train x --seed -1", "--seed"),
        ("analyze x --group sex", "--subjects"),
        ("manifest x --test-share 2", "--test-share"),
    ],
)
def test_an_option_out_of_range_is_one_line_and_status_2(line, named, tmp_path, capsys):
    with pytest.raises(SystemExit, match=r"^2$"):
        main([*line.split(), "--out", str(tmp_path / "out.vtp")])
    [message] = capsys.readouterr().err.splitlines()
    assert named in message and not list(tmp_path.iterdir())


def test_overwrite_also_holds_for_the_report_of_a_generated_set(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    line = f"generate --model pancreas --count 1 --vertices 300 --out {tmp_path} --report".split()
    with pytest.raises(SystemExit, match=r"report\.html.*--overwrite"):
        main(line)
    assert main([*line, "--overwrite"]) == 0
    assert "<html" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_refused_patient_leaves_no_folder(tmp_path):
    with pytest.raises(SystemExit, match=r"gone\.nii"):
        main(["generate", "--model", "pancreas", "--like", "gone.nii", "--out", str(tmp_path / "out")])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("data", "model", "named"), [("gone.nii", "pancreas", "gone.nii"), (".", "thymus", "thymus")])
def test_unusable_input_is_one_line_that_names_it(data, model, named, tmp_path):
    with pytest.raises(SystemExit, match=f"^error: {named}: [^\n]*$"):
        main(["register", data, "--model", model, "--out", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()


def test_a_failed_case_is_named_and_gives_status_1(tmp_path, capsys):
    (tmp_path / "007.nii").write_text("not a mask")
    assert main(["register", str(tmp_path), "--model", "pancreas", "--out", str(tmp_path / "out")]) == 1
    assert capsys.readouterr().err.startswith("failed: 007: ")


def test_a_full_disk_is_one_line(tmp_path, monkeypatch):
    def full(path, content):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(SystemExit, match="No space left"):
        main(["template", "--model", "pancreas", "--out", str(tmp_path / "t.vtp")])


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (MemoryError(), "OMP_NUM_THREADS"),
        (ModuleNotFoundError("No module named 'highdicom'", name="highdicom"), "Install highdicom"),
        (OSError(errno.ENAMETOOLONG, "File name too long", "x"), "shorter"),
        (hndf_med.InputError("a\nb. Use `overwrite=True`."), "a b. Use --overwrite."),
    ],
)
def test_an_error_that_the_user_can_mend_is_one_line_with_its_remedy(error, remedy):
    with pytest.raises(SystemExit, match=f"^error: [^\n]*{remedy}[^\n]*$"), speaking():
        raise error


def test_values_reach_the_job_as_typed(monkeypatch):
    from hndf_med.jobs import register as module

    seen = {}
    monkeypatch.setattr(
        module, "register", wraps(module.register)(lambda inputs, **options: seen.update(options, inputs=inputs))
    )
    main(
        [
            "register",
            "a,b#1",
            "007",
            "--model",
            "1e3",
            "--out",
            "o",
            "--label",
            "4",
            "left lobe",
            "--fit.hybrid.steps",
            "7",
        ]
    )
    assert (seen["inputs"], seen["model"], seen["label"]) == (["a,b#1", "007"], "1e3", ["4", "left lobe"])
    assert seen["fit"].hybrid.steps == 7 and seen["fit"].levels == hndf_med.FitSettings().levels


def test_register_starts_without_the_slow_libraries(scans, tmp_path):
    loaded = modules_after("register", scans / "plain.nii.gz", "--model", "pancreas", "--out", tmp_path)
    assert not loaded & {"monai", "pyvista", "vtkmodules", "SimpleITK", "pandas", "matplotlib", "scipy.stats"}


@pytest.mark.parametrize("mode", [0o700, 0o777])
def test_kernels_get_a_private_cache_when_install_and_home_are_read_only(mode, tmp_path, monkeypatch):
    usual = tmp_path / f"hndf-med-{os.getuid()}"
    usual.mkdir()
    usual.chmod(mode)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.delitem(sys.modules, "numba", raising=False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(os, "access", lambda path, wanted: wanted == os.F_OK)
    kernel_cache.ensure_kernel_cache()
    chosen = Path(os.environ["NUMBA_CACHE_DIR"])
    assert chosen.stat().st_mode & 0o777 == 0o700 and (chosen == usual) == (mode == 0o700)


def test_the_demo_ends_with_a_report_of_a_close_fit(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path), "--count", "1"]) == 0
    assert "sample_00000" in Path(capsys.readouterr().out.strip()).read_text()
    (row,) = read_table(tmp_path / "registered" / "summary.csv")
    assert row["status"] == "ok" and float(row["dice"]) > 0.95
