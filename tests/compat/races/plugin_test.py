"""pytest --accrue-races, as a user runs it."""

from xml.etree import ElementTree

TESTS = """\
import subprocess, sys, unittest
import pytest, torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
shared = torch.ones(8, device="cuda" if torch.cuda.is_available() else "cpu")

def race():
    x = torch.ones(8, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x.sum()

@pytest.fixture
def racing_fixture():
    race()

def test_clean():
    shared.add_(1)

def test_after_another_tests_unfinished_work():
    with torch.cuda.stream(torch.cuda.Stream()):
        shared.add_(1)

def test_racing():
    race()

class Case(unittest.TestCase):
    def test_racing_at_the_same_lines(self):
        race()

def test_racing_and_failing():
    race()
    assert 1 == 2

def test_racing_and_skipping():
    race()
    pytest.importorskip("no_such_module")

def test_with_a_racing_fixture(racing_fixture):
    pass

@pytest.mark.xfail(strict=True)
def test_known_to_race():
    race()

def test_racing_in_a_subprocess():
    subprocess.run([sys.executable, "-c", "import test_it; test_it.race()"], check=True)
"""


def run(python, tmp_path, *options, tests=TESTS, **more):
    done = python("-m", "pytest", "--junitxml=r.xml", *options, files={"test_it.py": tests}, **more)
    cases = ElementTree.parse(tmp_path / "r.xml").iter("testcase")
    return done, {each.get("name"): "".join(child.tag for child in each) for each in cases}


def test_a_test_that_races_fails(python, tmp_path):
    done, outcomes = run(python, tmp_path, "--accrue-races")
    assert outcomes == {
        "test_clean": "",
        "test_after_another_tests_unfinished_work": "",
        "test_racing": "failure",
        "test_racing_at_the_same_lines": "failure",
        "test_racing_and_failing": "failure",
        "test_racing_and_skipping": "failure",
        "test_with_a_racing_fixture": "error",
        "test_known_to_race": "skipped",
        "test_racing_in_a_subprocess": "failure",
    }
    assert done.returncode == 1 and "assert 1 == 2" in done.stdout
    assert done.stdout.count(" test_it.py:10: x.sum()") >= 5


def test_a_tensor_is_not_named_after_a_part_of_an_assertion(python, tmp_path):
    tests = """import torch
def make():
    with torch.cuda.stream(torch.cuda.Stream()): return torch.ones(4, device="cuda")
def test_it(): assert make().sum().item() == 4
"""
    done, _ = run(python, tmp_path, "--accrue-races", tests=tests)
    assert "missing wait on float32[4]" in done.stdout


def test_a_race_after_the_last_test_fails_the_session(python, tmp_path):
    (tmp_path / "conftest.py").write_text(
        "def pytest_sessionfinish(): __import__('test_it').race()"
    )
    done, outcomes = run(python, tmp_path, "--accrue-races", "test_it.py::test_clean")
    assert (done.returncode, outcomes) == (1, {"test_clean": ""})
    assert " test_it.py:10: x.sum()" in done.stdout


def test_suppression(python, tmp_path):
    options = ["--accrue-races", "--accrue-suppress", "test_it.py:race", "test_it.py::test_racing"]
    done, outcomes = run(python, tmp_path, *options)
    assert (done.returncode, outcomes) == (0, {"test_racing": ""})
    assert "accrue: no races (1 suppressed)" in done.stdout


def test_what_cannot_be_checked_stops_the_session(python, tmp_path):
    tests = "import pytest, torch\ndef test_a():\n"
    tests += "    with pytest.raises(RuntimeError): torch.cuda.CUDAGraph()\ndef test_b(): pass\n"
    done, outcomes = run(python, tmp_path, "--accrue-races", tests=tests)
    assert (done.returncode, outcomes) == (2, {"test_a": "failure"})
    assert "cannot check CUDA graphs" in done.stdout and "no races" not in done.stdout


def test_a_missing_compiler_names_the_remedy(python, tmp_path):
    environment = {"CXX": "no-such-compiler", "XDG_CACHE_HOME": str(tmp_path)}
    done = python("-m", "pytest", "--accrue-races", environment=environment)
    assert done.returncode == 2 and "apt install g++" in done.stdout + done.stderr


def test_without_the_flag_nothing_changes(python, tmp_path):
    tests = "import sys\ndef test_a(): assert 'torch' not in sys.modules"
    done, outcomes = run(python, tmp_path, tests=tests)
    assert (done.returncode, outcomes) == (0, {"test_a": ""})
    assert "accrue:" not in done.stdout
