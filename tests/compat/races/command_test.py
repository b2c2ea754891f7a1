"""python -m accrue_torch, as a user runs it."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

RACE = """\
import torch
x = torch.ones(8, device="cuda")
with torch.cuda.stream(torch.cuda.Stream()):
    x.sum()
"""
USE = 'import torch; x = torch.ones(8, device="cuda")\n'


def test_readme_shows_what_is_printed(check):
    readme = (Path(__file__).parents[3] / "README.md").read_text()
    script, report = re.search(
        r"```python\n(.*?)```\n\n```console\n\$ python -m accrue_torch race.py\n(.*?)```",
        readme,
        re.S,
    ).groups()
    done = check("race.py", files={"race.py": script})
    assert done.returncode == 66
    assert done.stderr.endswith(report + "accrue: 1 race\n")


def test_arguments_input_output_and_status_pass_through(check):
    script = "import sys, sibling\nprint(__name__, sys.argv, input())\nsys.exit(7)"
    arguments = ["--json", "a b", "-m", "--help", "--"]
    done = check("s.py", *arguments, files={"s.py": USE + script, "sibling.py": ""}, input="typed")
    assert done.stdout == f"__main__ {['s.py', *arguments]} typed\n"
    assert (done.returncode, done.report["status"], done.report["result"]) == (7, 7, "failed")
    assert "no races" not in done.stderr


def test_an_exception_reads_as_it_does_without_the_checker(check, python):
    files = {"s.py": "def f():\n    raise KeyError('é')\nf()"}
    plain, done = python("s.py", files=files), check("s.py")
    assert done.returncode == plain.returncode == 1
    assert done.stderr.startswith(plain.stderr)


def test_a_script_that_uses_no_device_gets_a_notice(check):
    done = check("-c", "import torch; torch.ones(2).sum()")
    assert (done.returncode, done.report["result"]) == (0, "unused")
    assert "never used a CUDA device" in done.stderr and "no races" not in done.stderr


def test_a_crash_loses_no_race_and_a_signal_passes_through(check):
    kill = "import os; os.kill(os.getpid(), 9)"
    done = check("-c", RACE + kill)
    assert done.returncode == 66 and "ended with status -9" in done.stderr
    assert check("-c", kill).returncode == -9


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_reaches_the_script(sent):
    script = "import time; print(flush=True); time.sleep(600)"
    command = [sys.executable, "-m", "accrue_torch", "-c", script]
    process = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A shell starts its background jobs with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stdout.readline()
    process.send_signal(sent)
    process.communicate(timeout=60)  # The script holds the pipes open for as long as it lives.
    assert process.returncode == -sent


def test_processes_that_a_command_starts_are_checked(check):
    spawning = "import torch\ndef work(rank):\n    import race\n"
    spawning += "if __name__ == '__main__':\n    torch.multiprocessing.spawn(work, nprocs=2)"
    done = check("sh", "-c", f"{sys.executable} s.py", files={"s.py": spawning, "race.py": RACE})
    assert done.returncode == 66
    assert len(done.report["races"]) == done.stderr.count("accrue: race:") == 1


def test_a_process_with_a_pythonpath_of_its_own_is_checked(check):
    done = check("sh", "-c", f"PYTHONPATH=src {sys.executable} s.py", files={"s.py": RACE})
    assert done.returncode == 66


def test_a_program_that_empties_its_temporary_folder_is_not_called_clean(check, tmp_path):
    (tmp_path / "tmp").mkdir()
    script = "import shutil; shutil.rmtree('tmp')\n" + RACE
    done = check("-c", script, environment={"TMPDIR": str(tmp_path / "tmp")})
    assert done.returncode == 2 and "the program deleted" in done.stderr


def test_the_users_own_sitecustomize_still_runs(check, tmp_path):
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    script = "import sitecustomize; print(sitecustomize.mine)"
    done = check(
        "-c", script, files={"sitecustomize.py": "mine = 5"}, environment={"PYTHONPATH": path}
    )
    assert done.stdout == "5\n"


def test_visible_devices(check):
    script = "import torch; print(torch.cuda.device_count())"
    assert check("-c", script, environment={"CUDA_VISIBLE_DEVICES": "3,5"}).stdout == "2\n"


def test_names_stay_text_in_json_and_xml(check, tmp_path):
    name = '<a & "b">\'é\x1b]]>.py'
    script = RACE.replace("x.sum()", 'x.sum()  # </failure>"\x01&amp;')
    done = check("--junit", "report.xml", name, files={name: script})
    place = done.report["races"][0]["second"]["place"]
    assert (Path(place["file"]).name, place["code"]) == (name, script.splitlines()[-1].strip())

    suite = ElementTree.parse(tmp_path / "report.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("1", "1")
    assert name.replace("\x1b", "\ufffd") in suite.find("testcase").get("name")
    assert '</failure>"\ufffd&amp;' in suite.find("testcase/failure").text


def test_suppression(check, tmp_path):
    files = {f"{name}.py": RACE for name in ("line", "whole", "other_whole", "starred")}
    files["marked.py"] = RACE.replace("x.sum()", "x.sum()  # accrue: ignore")
    files["function.py"] = "def f():\n" + RACE.replace("\n", "\n    ").join(["    ", "\nf()"])
    files["known.txt"] = (
        "\ufeff# Known races\r\n\r\n whole.py  # all of it\r\nfunction.py:f\r\nst*.py\r\n"
    )
    script = "import line, whole, other_whole, starred, marked, function"
    options = ["--junit=r.xml", "--suppressions", "known.txt", "--suppress", "line.py:4"]

    done = check(*options, "--suppress", "other_whole.py:3", "-c", script, files=files)
    assert done.returncode == 66 and done.stderr.endswith("accrue: 1 race (5 suppressed)\n")
    (left,) = [each for each in done.report["races"] if not each["suppressed"]]
    assert left["first"]["place"]["file"].endswith("other_whole.py")
    assert ElementTree.parse(tmp_path / "r.xml").getroot().get("skipped") == "5"
    assert check("marked.py").returncode == 0


SIDE = "def on_a_side_stream(x):\n    with torch.cuda.stream(torch.cuda.Stream()): return x + 1\n"
UNCHECKABLE = {
    "CUDA graphs": "torch.cuda.graph(torch.cuda.CUDAGraph())",
    "inductor": "torch.compile(lambda x: x + 1)(x)",
    "a change of stream": "torch.compile(on_a_side_stream, backend='eager')(x)",
    "half precision": "torch.cdist(*[x.view(4, 2).half()] * 2)",
    "aten::batch_norm_stats": "torch.batch_norm_stats(x.view(4, 2), 0.1)",
    "compressed sparse": "torch.eye(2).to_sparse_csr().cuda() @ x[:2]",
    "shared between processes": "x.untyped_storage()._share_cuda_()",
}


@pytest.mark.parametrize("feature", UNCHECKABLE)
def test_what_cannot_be_checked_stops_the_run(check, feature, tmp_path):
    script = (
        f"{USE}print(1)\ntry:\n    {UNCHECKABLE[feature]}\nexcept BaseException: pass\nprint(2)"
    )
    script = SIDE + script
    done = check("--junit", "report.xml", "s.py", files={"s.py": script})
    assert (done.returncode, done.stdout, done.report["result"]) == (2, "1\n", "unchecked")
    assert re.search(f"accrue: cannot check .*{feature}.*, used at s.py:6\n$", done.stderr)
    assert ElementTree.parse(tmp_path / "report.xml").getroot().get("errors") == "1"


@pytest.mark.parametrize(
    ("compiler", "remedy"), [("no-such-compiler", "apt install g++"), ("false", "build.log")]
)
def test_a_missing_or_failing_compiler_names_the_remedy(check, tmp_path, compiler, remedy):
    done = check("-c", USE, environment={"CXX": compiler, "XDG_CACHE_HOME": str(tmp_path)})
    assert done.returncode == 2 and remedy in done.stderr
    assert not list(tmp_path.rglob("*.so"))


def test_a_cached_checker_needs_no_compiler(check):
    done = check("-c", USE, environment={"CXX": "no-such-compiler"})
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "accrue: no races")


def test_an_old_pytorch_names_the_remedy(check):
    done = check("-c", "import torch", files={"torch.py": "__version__ = '2.7.1+cpu'"})
    assert done.returncode == 2
    assert "2.7.1+cpu" in done.stderr and 'pip install --upgrade "torch>=2.8"' in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script"),
        (["missing.py"], "no script or program 'missing.py'"),
        (["--jsno", "r.json", "s.py"], "--jsno"),
        (["--json", "s.py", "s.py"], "would overwrite 's.py'"),
        (["--json", "s.py"], "name a script"),
        (["--junit", "missing/r.xml", "s.py"], "missing/r.xml"),
        (["--suppressions", "missing.txt", "s.py"], "missing.txt"),
    ],
)
def test_bad_arguments_run_nothing(python, tmp_path, arguments, message):
    done = python("-m", "accrue_torch", *arguments, files={"s.py": "print(1)"})
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr
    assert (tmp_path / "s.py").read_text() == "print(1)"
