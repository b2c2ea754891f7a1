"""`matrix --command`, Python files and `--races`, in real virtualenvs that have a mock torch."""

import importlib.util
import os
import shutil
import subprocess
import sys
import unittest
import xml.etree.ElementTree as ElementTree
import zipfile
from pathlib import Path

from mock_torch import make, make_environment, make_package, packages_of, write
from sandbox import Sandbox, column

COMPAT = Path(__file__).resolve().parents[3] / "compat"
PIP = importlib.util.find_spec("pip")
PRINT_VERSION = "python -c 'import torch; print(torch.__version__)'"
SITE = """$(python -c 'import site; print(site.getsitepackages()[0])')"""

MOCK_CHECKER = """import os, subprocess, sys
_, _, report, *command = sys.argv
open(report, "w").write('{"result": "%s"}' % os.environ.get("FAKE_RESULT", "clean"))
print("checking", command, "with", os.environ.get("CXX"), file=sys.stderr)
sys.exit(subprocess.call(command) or int(os.environ.get("FAKE_VERDICT", 0)))
"""

# Like setuptools, it builds only what build/ lacks. The result notes the torch that it saw.
BACKEND = """import pathlib, torch, zipfile
def build_wheel(folder, *_, **__):
    built = pathlib.Path("build/lib/demo.py")
    if not built.exists():
        built.parent.mkdir(parents=True)
        built.write_text(f"print('built for {torch.__version__}')")
    with zipfile.ZipFile(f"{folder}/demo-1-py3-none-any.whl", "w") as wheel:
        wheel.write(built, "demo.py")
        info = "demo-1.dist-info/"
        metadata = "Metadata-Version: 2.1\\nName: demo\\nVersion: 1\\nRequires-Dist: torch\\n"
        wheel.writestr(info + "METADATA", metadata)
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(info + "RECORD", "")
    return "demo-1-py3-none-any.whl"
"""


def snapshot(*folders):
    return {path: path.lstat().st_mtime_ns for folder in folders for path in folder.rglob("*")}


def write_wheel(folder, name, version, package=None):
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        info = f"{name}-{version}.dist-info/"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(info + "METADATA", metadata)
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(info + "RECORD", "")
        for path in package.rglob("*") if package else []:
            wheel.write(path, path.relative_to(package.parent))


class PythonSandbox(Sandbox):
    def setUp(self):
        super().setUp()
        for name in ("sh", "env", "find"):
            (self.root / "bin" / name).symlink_to(shutil.which(name))
        self.old = make_environment(self.root / "old", "2.7.1")
        self.new = make_environment(self.root / "new", "2.9.1")
        self.cwd = self.root / "project"
        self.cwd.mkdir()

    def command(self, text, *words, **options):
        [row] = self.matrix("--versions", self.new, "--command", text, *words, **options)
        return row


class CommandTest(PythonSandbox):
    def test_runs_with_each_releases_python_and_needs_no_compiler(self):
        (self.root / "bin/c++").unlink()
        libtorch = make(self.root / "libtorch")
        versions = [self.old, libtorch, self.new / "bin/python"]
        rows = self.matrix("--versions", *versions, "--command", PRINT_VERSION, status=1)
        self.assertEqual(column(rows, "log"), ["2.7.1\n", "", "2.9.1\n"])
        self.assertEqual(column(rows, "step"), ["run", "setup", "run"])
        self.assertIn("has no bin/python", rows[1]["message"])

    def test_says_how_a_command_ended(self):
        row = self.command("""echo "it's <b>"; exit 66""", status=1)
        self.assertEqual((row["log"], row["raced"]), ("it's <b>\n", False))
        self.assertEqual(row["message"], "the command failed (exit status 66)")
        row = self.command("while :; do :; done", "--timeout", "0.2", status=1)
        self.assertIn("timed out after 0.2 s", row["message"])

    def test_leaves_nothing_behind_for_the_user_or_the_next_row(self):
        write(self.cwd / "source.py", "import torch")
        before = snapshot(self.new, self.cwd, self.root / "tmp")
        script = (
            f'for f in made "{SITE}/made" "$TMPDIR/made" "$TORCH_EXTENSIONS_DIR" "$PIP_CACHE_DIR"; '
            'do test ! -e "$f" && echo > "$f" || exit; done; python source.py && echo > source.py'
        )
        rows = self.matrix("--versions", self.new, self.new, "--command", script)
        self.assertEqual(column(rows, "outcome"), ["passed"] * 2)
        self.assertEqual(snapshot(self.new, self.cwd, self.root / "tmp"), before)

    def copied(self, *words):
        return sorted(
            self.command("find . -name .git -prune -o ! -type d -print", *words)["log"].split()
        )

    def test_copies_the_project_without_earlier_builds(self):
        kept = ["./build/script.sh", "./src/a.cpp"]
        left = [
            "build/temp.linux/a.o",
            "src/a.cpython-311.so",
            "out/CMakeCache.txt",
            "v/pyvenv.cfg",
        ]
        for name in kept + left:
            write(self.cwd / name, "")
        os.mkfifo(self.cwd / "pipe")
        self.assertEqual(self.copied("--cache", "downloads"), kept)

    def test_links_lead_into_the_copy_or_to_where_they_did(self):
        write(self.root / "outside", "echo outside")
        inside = write(self.cwd / "inside", "kept")
        (self.cwd / "out").symlink_to("../outside")
        (self.cwd / "in").symlink_to(inside)
        row = self.command("echo echo inside > in; sh inside; sh out")
        self.assertEqual((row["log"], inside.read_text()), ("inside\noutside\n", "kept"))

    @unittest.skipUnless(shutil.which("git"), "needs git")
    def test_leaves_out_what_git_ignores(self):
        (self.root / "bin/git").symlink_to(shutil.which("git"))
        subprocess.run(["git", "init", "--quiet", self.cwd], check=True, capture_output=True)
        write(self.cwd / ".gitignore", "/objects\n*.o\n")
        for name in ("src/a.cpp", "src/a.o", "objects/b"):
            write(self.cwd / name, "")
        self.assertEqual(self.copied(), ["./.gitignore", "./src/a.cpp"])
        write(self.cwd / "build/lib/tracked.py", "")
        subprocess.run(["git", "-C", self.cwd, "add", "build"], check=True)
        self.assertIn("./build/lib/tracked.py", self.copied())
        self.cwd /= "objects"
        self.assertEqual(self.copied(), ["./b"])

    def test_the_environments_scripts_see_what_the_command_installed(self):
        write(self.new / "bin/tool", f"#!{sys.executable}\nimport added").chmod(0o755)
        row = self.command(f"""echo 'print("seen")' > "{SITE}/added.py" && tool""")
        self.assertEqual(row["log"], "seen\n")

    def test_never_runs_another_pythons_pytest(self):
        self.add_program("pytest", "#!/bin/sh\n")
        self.assertIn("No module named pytest", self.command("pytest", status=1)["log"])

    def test_a_row_fails_if_another_torch_was_used_or_installed(self):
        other = make_package(self.root / "other", "2.13.0")
        copy = "python -c 'import shutil, sys; shutil.copytree(*sys.argv[1:])'"
        install = f'{copy} "$OTHER/torch" "{SITE}/torch"'
        remove = f"""python -c 'import shutil, sys; shutil.rmtree(sys.argv[1])' "{SITE}/torch\""""
        for script in [
            install,
            f"{install}; {PRINT_VERSION}; {remove}",
            f'PYTHONPATH="$OTHER" {PRINT_VERSION}; true',
            '"$OLD/bin/python" -c "import torch"; true',
        ]:
            row = self.command(script, status=1, OTHER=str(other), OLD=str(self.old))
            self.assertIn("did not keep to PyTorch 2.9.1", row["message"], script)
        row = self.command("true", status=1, PYTHONPATH=str(other))
        self.assertEqual(row["step"], "setup")
        self.assertIn("Check PYTHONPATH", row["message"])

    def test_the_users_sitecustomize_still_runs(self):
        write(self.root / "mine/sitecustomize.py", "import os; os.environ['MINE'] = 'ran'")
        script = """python -c 'import os; print(os.environ["MINE"])'"""
        self.assertEqual(self.command(script, PYTHONPATH=str(self.root / "mine"))["log"], "ran\n")

    def test_fetches_a_python_from_conda_once(self):
        self.add_tool("micromamba")
        for version in ("2.9", "2.9.1"):
            [row] = self.matrix("--versions", version, "--command", PRINT_VERSION)
            self.assertEqual(row["log"], "2.9.1\n")
        [create] = self.calls("micromamba", "create")
        self.assertLessEqual({"pytorch=2.9.1=cpu_generic*", "pip", "pytest"}, set(create))

    def test_refuses_options_that_make_no_sense_together(self):
        write(self.cwd / "a.cpp", "")
        write(self.cwd / "a.py", "")
        for words, cause in [
            (["--command", " "], "--command is empty"),
            (["--command", "pytest", "tests"], "got 'tests'. Put the whole command in quotes"),
            (["a.py", "--command", "true"], "--command takes no file"),
            (["a.cpp", "a.py"], "C++ files or Python files, but got 'a.cpp' and 'a.py'"),
            (["--command", "true", "--quick"], "--quick is for C++ files"),
            (["--command", "true", "--compile-only"], "--compile-only"),
            (["--command", "true", "--ldflag=-lm"], "--ldflag is for C++ files"),
            (["a.py", "--cxxflag=-O2"], "cannot go with 'a.py'"),
            (["--races"], "needs --command or a Python file"),
            (["a.cpp", "--races"], "needs --command or a Python file"),
            (["2.7", "a.py", "--races"], "2.8 or later, but got 2.7"),
            (["a.py", "--races", "--cxx", "g++-99"], "cannot find the compiler"),
        ]:
            self.assert_refused(["matrix", "--versions", self.new, *words], cause)


@unittest.skipUnless(PIP, "needs pip")
class RealPipTest(PythonSandbox):
    def setUp(self):
        super().setUp()
        for pip in (packages_of(self.old) / "pip", packages_of(self.new) / "pip"):
            shutil.rmtree(pip)
            pip.symlink_to(Path(PIP.origin).parent)
        self.env.update(PIP_NO_INDEX="1", PIP_CONFIG_FILE=os.devnull, HOME=str(self.root))

    def test_pip_builds_afresh_against_each_release(self):
        system = 'requires = ["torch"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        write(self.cwd / "pyproject.toml", "[build-system]\n" + system)
        write(self.cwd / "backend.py", BACKEND)
        write(self.cwd / "build/lib/demo.py", "print('stale')")
        before = snapshot(self.old, self.new, self.cwd)
        script = "pip install --quiet . && python -m demo"
        rows = self.matrix("--versions", self.old, self.new, "--command", script)
        firsts = [log.splitlines()[0] for log in column(rows, "log")]
        self.assertEqual(firsts, ["built for 2.7.1", "built for 2.9.1"])
        self.assertEqual(snapshot(self.old, self.new, self.cwd), before)

    def test_pip_neither_replaces_nor_removes_the_release(self):
        write_wheel(self.cwd, "torch", "3.0")
        before = snapshot(self.new)
        row = self.command("pip uninstall --yes torch; pip install -f . torch==3.0", status=1)
        self.assertIn("(constraint) torch==2.9.1", row["log"])
        self.assertEqual(snapshot(self.new), before)

    @unittest.skipUnless(importlib.util.find_spec("ensurepip"), "needs ensurepip")
    def test_fetches_an_environment_from_pip_once(self):
        wheels = self.root / "wheels"
        write_wheel(wheels, "torch", "2.9.1", packages_of(self.new) / "torch")
        for name in ("setuptools", "wheel", "ninja", "numpy", "pytest"):
            write_wheel(wheels, name, "1")
        self.add_program("python3", f'#!/bin/sh\nexec "{sys.executable}" "$@"')
        for version, links in [("pip:2.9", wheels.as_uri()), ("pip:2.9.1", "")]:
            words = ["--versions", version, "--command", PRINT_VERSION]
            [row] = self.matrix(*words, PIP_FIND_LINKS=links)
            self.assertEqual(row["log"], "2.9.1\n")


class PythonFileTest(PythonSandbox):
    def test_a_script_is_run_and_not_the_suite(self):
        write(self.cwd / "it's $0.py", "import torch\nprint(torch.__version__)")
        write(self.cwd / "second.py", "import torch\nassert torch.__version__ > '2.8'")
        rows = self.matrix("--versions", self.old, self.new, "it's $0.py", "second.py", status=1)
        self.assertEqual(column(rows, "outcome"), ["failed", "passed"])
        self.assertEqual((rows[1]["log"], self.calls("c++")), ("2.9.1\n", []))

    def test_a_file_of_tests_goes_to_pytest(self):
        write(packages_of(self.new) / "pytest.py", "print('pytest')")
        for name, code, runner in [
            ("test_sum.py", "", "pytest"),
            ("sum_test.py", "", "pytest"),
            ("sums.py", "def test_sum(): pass", "pytest"),
            ("sums.py", "class Sums(unittest.TestCase): pass", "pytest"),
            ("train.py", "def test(model): pass\nif __name__ == '__main__': pass", "python"),
        ]:
            write(self.cwd / name, code + "\nprint('python')")
            [row] = self.matrix("--versions", self.new, name)
            self.assertEqual(row["log"], runner + "\n", code)


class RacesTest(PythonSandbox):
    def setUp(self):
        super().setUp()
        write(self.root / "mock/accrue_torch/__init__.py", "")
        write(self.root / "mock/accrue_torch/__main__.py", MOCK_CHECKER)
        self.env["PYTHONPATH"] = str(self.root / "mock")

    def test_runs_the_command_under_the_checker_with_the_chosen_compiler(self):
        row = self.command("echo 'a  b'", "--races", "--cxx", "../bin/c++")
        words, compiler = ["sh", "-c", "echo 'a  b'"], self.cwd / "../bin/c++"
        self.assertEqual(row["log"], f"a  b\nchecking {words} with {compiler}\n")
        self.assertEqual(self.command("true")["log"], "")

    def test_a_row_says_that_it_raced(self):
        self.assertTrue(self.command("true", "--races", status=1, FAKE_VERDICT="66")["raced"])
        words = ["--versions", self.new, write(self.cwd / "a.py", ""), "--races"]
        words += ["--format", "junit", "--output", "report.xml"]
        self.assertIn("run: raced", self.accrue("matrix", *words, status=1, FAKE_VERDICT="66"))
        failure = ElementTree.parse(self.cwd / "report.xml").find(".//failure")
        self.assertIn("found a race", failure.get("message"))
        self.assertIn("checking", failure.text)

    def test_what_was_not_checked_does_not_pass(self):
        row = self.command("true", "--races", status=1, FAKE_VERDICT="2")
        self.assertIn("could not check", row["message"])
        self.assertFalse(row["raced"] or self.command("exit 1", "--races", status=1)["raced"])
        unused = self.command("true", "--races", status=1, FAKE_RESULT="unused")
        self.assertIn("nothing was checked", unused["message"])
        [row] = self.matrix("--versions", self.old, "--command", "true", "--races", status=1)
        self.assertIn("2.8 or later, but got 2.7.1", row["message"])

    def test_the_program_carries_the_checker_and_its_headers_onto_pythons_path(self):
        row = self.command("""python -c 'import sys; print(*sys.path, sep="\\n")'""", "--races")
        [files] = [folder for folder in self.cache.glob("files-*") if folder.is_dir()]
        self.assertIn(str(files), row["log"].splitlines())
        sources = [*COMPAT.glob("include/**/*.h"), *COMPAT.glob("accrue_torch/**/*")]
        for source in sources:
            if source.suffix in (".py", ".cpp", ".h"):
                carried = files / source.relative_to(COMPAT)
                self.assertEqual(carried.read_text(), source.read_text())
