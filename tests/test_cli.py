import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from support import require_module, run_python

import acl_py
from acl_py._cli import _bench, main
from acl_py._cli._contestants import JOBS

QUICK = ["bench", "5x7x9", "--rounds", "1"]
PACKAGE = Path(acl_py.__file__).parent


def run_beside(package, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=package.parent, capture_output=True, text=True)


def plant_times(monkeypatch, turns_of):
    monkeypatch.setattr(_bench, "interleave", lambda runs, *_, **__: {entry: turns_of(entry) for entry in runs})


def test_table_has_a_row_for_each_contestant(capsys):
    assert main([*QUICK, "--threads", "2,1"]) == 0
    out, err = capsys.readouterr()
    rows = [line.split() for line in out.splitlines() if line.startswith("5x7x9")]
    assert [row[2:5:2] for row in rows[:4]] == [["packed", "1"], ["packed", "2"], ["plain", "1"], ["plain", "2"]]
    assert [row[1:4:2] for row in rows[4:]] == [["NumPy", "1"], ["NumPy", "2"]]
    assert [row[-1] == "?" for row in rows] == [True] * 4 + [False, True]  # one round is too few for any ratio
    assert "Warning: a ratio marked ? is unreliable" in out
    assert err == ""


def test_json_figures_follow_from_the_times(capsys):
    assert main([*QUICK, "--threads", "1,3", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    one, three, *_, numpy_on_one, numpy = report["results"]
    assert report["isa"] == acl_py.current_isa()
    assert three["shape"] == {"m": 5, "n": 7, "k": 9}
    assert three["threads"] == 3
    assert three["gops"] == pytest.approx(2 * 5 * 7 * 9 / three["seconds"] / 1e9)
    assert three["scaling"] == pytest.approx(one["seconds"] / three["seconds"])
    assert three["vs_numpy"] == pytest.approx(numpy["seconds"] / three["seconds"])
    assert one["vs_numpy"] == pytest.approx(numpy_on_one["seconds"] / one["seconds"])


def test_numpy_runs_on_our_thread_counts_and_is_left_as_it_was(capsys, monkeypatch):
    controller = threadpoolctl.ThreadpoolController().select(user_api="blas")
    libraries = [each for each in controller.lib_controllers if "numpy" in Path(each.filepath).parent.name]
    if not libraries:
        pytest.skip("this NumPy does not bring its own BLAS")
    blas, seen, before = libraries[0], [], libraries[0].num_threads

    def spy(*arguments, matmul=np.matmul, **keywords):
        seen.append(blas.num_threads)
        return matmul(*arguments, **keywords)

    monkeypatch.setattr(np, "matmul", spy)
    assert main([*QUICK, "--threads", "1,3", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [count for count, _ in itertools.groupby(seen)] == [1, 3] * 3  # checked, calibrated, timed
    assert [row["threads"] for row in report["results"][-2:]] == [1, 3]
    assert blas.architecture in report["blas"]
    assert blas.num_threads == before


@pytest.mark.parametrize(
    ("numpy_turns", "share_of_core", "numpy_threads", "doubt"),
    [
        ([4, 8.2, 12, 3.9, 40], 1, 1, None),
        ([4, 16, 12, 8, 2], 1, 1, "varied"),
        ([4, 8, 12, 4, 4], 0.5, 1, "other programs"),
        ([4, 8, 12, 4, 4], 1, None, "could not be held"),
    ],
)
def test_a_ratio_is_doubted_for_noise_but_not_for_drift(
    capsys, monkeypatch, numpy_turns, share_of_core, numpy_threads, doubt
):
    def turns_of(entry):
        entry.threads = numpy_threads if entry.blas else 1
        entry.cpu_seconds, entry.wall_seconds = share_of_core, 1
        return numpy_turns if entry.blas else [1, 2, 3, 1, 1]

    plant_times(monkeypatch, turns_of)
    assert main(["bench", "5x7x9", "--rounds", "5", "--threads", "1", "--json"]) == 0
    row = json.loads(capsys.readouterr().out)["results"][0]
    assert (row["vs_numpy"], row["spread"]) == (4, 0.5)
    assert doubt in row["doubt"] if doubt else row["doubt"] is None


@pytest.mark.parametrize(
    ("threads", "scalings", "doubt"),
    [
        ("1,2", [1.99] * 5, None),
        ("1,2", [2.37] * 5, "more than the threads can explain"),
        ("2,6", [2.9] * 5, None),
        ("2,6", [3.3] * 5, "more than the threads can explain"),
        ("1,2", [1, 1.3, 1.6, 1.9, 2], "varied"),
    ],
)
def test_a_scaling_is_doubted_if_it_is_noisy_or_too_good(capsys, monkeypatch, threads, scalings, doubt):
    def turns_of(entry):
        entry.threads = entry.asked
        return [1] * 5 if entry.asked == int(threads[0]) else [1 / scaling for scaling in scalings]

    plant_times(monkeypatch, turns_of)
    arguments = ["bench", "5x7x9", "--rounds", "5", "--threads", threads]
    assert main(arguments) == 0
    out = capsys.readouterr().out
    assert [line.endswith("?") for line in out.splitlines() if line.startswith("5x7x9")] == [False, bool(doubt)] * 3
    assert doubt in out if doubt else "Warning" not in out


def test_the_error_is_that_against_the_unrounded_result(capsys):
    errors = {}
    for op in "matmul", "linear", "blocks", "topk":
        assert main(["bench", "9x40x256", "--op", op, "--rounds", "1", "--threads", "1", "--json"]) == 0
        errors |= {row["name"]: row["error"] for row in json.loads(capsys.readouterr().out)["results"]}
    assert errors["acl_py, plain B"] == errors["acl_py"] == 0
    assert all(0.004 < errors[name] < 0.02 for name in ("Linear", "Linear, rotate=64", "Linear, 8 bits"))
    assert 0.05 < errors["Linear, 4 bits"] < 0.12
    assert main(["bench", "9x40x256", "--op", "blocks", "--rounds", "1", "--threads", "1"]) == 0
    assert f"{errors['Linear, 4 bits']:.1e}" in capsys.readouterr().out


def test_numpys_way_to_search_is_named(capsys):
    assert main([*QUICK, "--op", "topk", "--threads", "1"]) == 0
    assert "argpartition" in capsys.readouterr().out


@pytest.mark.parametrize("op", JOBS)
def test_every_job_runs_and_is_right(capsys, op):
    assert main(["bench", "7x7x70", "--op", op, "--rounds", "1", "--threads", "1"]) == 0
    assert JOBS[op].summary in capsys.readouterr().out


def test_progress_shows_on_a_terminal_and_is_wiped(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["bench", "5x7x9", "--rounds", "2", "--json"]) == 0
    out, err = capsys.readouterr()
    assert "50% 5x7x9" in err
    assert err.endswith("\r\x1b[K")
    assert json.loads(out)["results"]


def test_one_wrong_value_fails_the_benchmark(capsys, monkeypatch):
    def off_by_one(*arguments, matmul=acl_py.matmul, **keywords):
        result = matmul(*arguments, **keywords)
        result[-1, -1] += 1
        return result

    monkeypatch.setattr(acl_py, "matmul", off_by_one)
    assert main(QUICK) == 1
    out, err = capsys.readouterr()
    assert "got 1 of 35 values wrong at 5x7x9" in err
    assert out == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required: command"),
        (["bench", "8x8"], "'8x8' is not three positive sizes"),
        (["bench", "8x0x8"], "'8x0x8' is not three positive sizes"),
        (["bench", "--threads", "1,0"], "--threads: '0' is not a positive integer"),
        (["bench", "--threads", "two"], "--threads: 'two' is not a positive integer"),
        (["bench", "--rounds", "-1"], "--rounds: '-1' is not a positive integer"),
        (["bench", "--device", "tpu"], "--device: invalid choice"),
        (["bench", "--device", "opencl", "--op", "symmetric"], "runs only --op matmul"),
        (["bench", "--op", "symmetric", "4x8x4"], "MxMxK, not 4x8x4"),
        (["bench", "--op", "symmetric", "4x4x4", "8x4x4"], "MxMxK, not 8x4x4"),
        (["bench", "--threads", "1,1000000"], "--threads: threads must be"),
        (["bench", "1x1x" + "9" * 30], "larger than any array"),
    ],
)
def test_bad_arguments_are_named(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err


def test_a_lack_of_memory_gets_one_line(capsys):
    assert main(["bench", "1000000000x1x1000000000"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "allocate" in line


def test_info_through_python_m():
    lines = dict(line.split(maxsplit=1) for line in run_beside(PACKAGE, "-m", "acl_py", "info").stdout.splitlines())
    assert {"CPU", "caches", "threads", "OpenCL"} <= lines.keys()
    assert lines["ISA"].startswith(acl_py.current_isa())


def test_without_pyopencl_info_works_and_bench_says_what_to_install():
    result = run_python(f"""
        import sys
        sys.modules["pyopencl"] = None
        from acl_py._cli import main
        assert main(["info"]) == 0
        assert main({[*QUICK, "--device", "opencl"]}) == 1
    """)
    assert "OpenCL   not available" in result.stdout
    assert "pip install pyopencl" in result.stderr


def test_bench_on_opencl():
    require_module("pyopencl")
    result = run_python(f"from acl_py._cli import main; raise SystemExit(main({[*QUICK, '--device', 'opencl']}))")
    assert "OpenCL, " in result.stdout


def test_bad_isa_is_one_line_from_the_command_and_an_exception_from_import(monkeypatch):
    monkeypatch.setenv("ACL_PY_ISA", "sse9")
    command = run_beside(PACKAGE, "-m", "acl_py", "info")
    (line,) = command.stderr.splitlines()
    assert command.returncode == 1
    assert line.startswith("acl-py: error: cannot use ACL_PY_ISA='sse9'")
    assert "portable" in line
    assert "ValueError: cannot use ACL_PY_ISA" in run_beside(PACKAGE, "-c", "import acl_py").stderr


def test_unbuilt_source_says_how_to_build_it(tmp_path):
    source = shutil.copytree(PACKAGE, tmp_path / "acl_py", ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for arguments in ["-c", "import acl_py"], ["-m", "acl_py", "bench"]:
        assert f"pip install -e {tmp_path}" in run_beside(source, *arguments).stderr
