import os
import subprocess
import xml.etree.ElementTree as ElementTree

from mock_torch import ADD_FOUR, OLD_ABI, make, write
from sandbox import Sandbox, column

COMPILER = os.environ["ACCRUE_TEST_CXX"]


class MatrixTest(Sandbox):
    def setUp(self):
        super().setUp()
        self.torch = make(self.root / "torch")

    def test_prints_a_markdown_table(self):
        make(self.root / "old", "2.7.1", events=False)
        table = self.accrue("matrix", "--versions", self.torch, "--compile-only-versions", "old")
        cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
        self.assertEqual(cells[0][0], "Release")
        self.assertEqual(
            cells[2:],
            [
                [
                    "2.7.1",
                    "local",
                    "4",
                    "2.7-and-earlier",
                    "std::shared_ptr",
                    "17",
                    "compiled only",
                ],
                ["2.9.1", "local", "4", "2.8-and-later", "std::shared_ptr", "17", "run: passed"],
            ],
        )
        self.assertIn("[2/2] old (local): compiling", self.errors)
        self.assertEqual(list((self.root / "tmp").iterdir()), [])

    def test_passes_the_releases_flags_and_then_the_users(self):
        make(self.torch, standard=20, symbols=[ADD_FOUR, OLD_ABI])
        file = write(self.root / "my test.cpp", "")
        self.matrix("--cxxflag=-DA=1, 2", "--ldflag=-lm", "--versions", "torch", file)
        compiling, linking = self.calls("c++")
        self.assertLess(compiling.index("-std=c++20"), compiling.index("-DA=1, 2"))
        self.assertIn("-D_GLIBCXX_USE_CXX11_ABI=0", compiling)
        self.assertIn(str(file), compiling)
        self.assertEqual(("-lm" in compiling, "-lm" in linking), (False, True))

    def test_one_failure_does_not_stop_the_others(self):
        make(self.root / "headers", symbols=None)
        file = write(self.root / "a.cpp", "")
        rows = self.matrix("--versions", "tmp,/no/such folder", "2.9 headers torch", file, status=1)
        self.assertEqual(column(rows, "outcome"), ["failed"] * 4 + ["passed"])
        causes = ["input_buffer.h", "no such file", "Install micromamba", "--compile-only"]
        for index, cause in enumerate(causes):
            self.assertIn(cause, rows[index]["message"])

    def test_a_library_whose_path_has_a_colon_is_refused(self):
        [row] = self.matrix("--versions", make(self.root / "a:b"), status=1)
        self.assertEqual(row["step"], "link")
        self.assertIn("splits paths at colons", row["message"])

    def test_says_how_a_run_ended(self):
        for script, cause in [
            ("exit 3", "exit status 3"),
            ("kill -KILL $$", "Killed"),
            ("/bin/sleep 100 & wait", "timed out after 0.5 s"),
        ]:
            limit = "0.5" if "timed" in cause else "0"
            [row] = self.matrix(
                "--versions", "torch", "--timeout", limit, status=1, FAKE_TEST=script
            )
            self.assertEqual(row["step"], "run")
            self.assertIn(cause, row["message"])

    def test_output_stays_text(self):
        script = r"""printf '</failure>]]>&"\033\377\303\251\355\240\200\357\277\277'; exit 1"""
        words = ["--versions", self.torch]
        [row] = self.matrix(*words, status=1, FAKE_TEST=script)
        self.assertEqual(row["request"], str(self.torch))
        self.assertTrue(row["log"].startswith('</failure>]]>&"\x1b\ufffd\xe9'))

        words += ["--format", "junit", "--output", "report.xml"]
        self.assertIn("run: failed", self.accrue("matrix", *words, status=1, FAKE_TEST=script))
        suite = ElementTree.parse(self.root / "report.xml").find("testsuite")
        self.assertEqual((suite.get("tests"), suite.get("failures")), ("1", "1"))
        self.assertEqual(suite[0].get("name"), str(self.torch))
        self.assertEqual(suite[0][0].text, '</failure>]]>&"\ufffd\ufffd\xe9' + "\ufffd" * 4)

    def test_refuses_bad_arguments_before_any_work(self):
        file = write(self.root / "a.cpp", "kept")
        for words, cause in [
            ([], "--versions"),
            (["--versions", "torch", "2.x"], "'2.x' is neither a version"),
            (["--versions", "pip:torch"], "'pip:torch' is neither a version"),
            (["--quick", "absent.cpp"], "no source file 'absent.cpp'"),
            (["--versions", "torch", "a.cpp", "b.cpp"], "no source file 'b.cpp'"),
            (["--quick", "--cxx", "g++-99"], "cannot find the compiler 'g++-99'. Install"),
            (["--quick", "--output", "absent/report"], "cannot write 'absent/report'"),
            (["--quick", "--output", file, "a.cpp"], "would overwrite"),
            (["--quick", "--cache", "calls/cache"], "cannot create the cache"),
            (["--quick", "--timeout", "-1"], "--timeout"),
        ]:
            self.assert_refused(["matrix", *words], cause)
        self.assertEqual((self.calls(), file.read_text()), ([], "kept"))

    def test_a_stray_word_runs_nothing(self):
        write(self.root / "a.cpp", "")
        write(self.root / "tests/notes.txt", "")
        self.add_program("check.sh", "#!/bin/sh\n")
        for words, cause in [
            (["tests"], "'tests' was taken for a release"),
            (["tests/typo"], "'tests/typo' was taken for a release"),
            (["tests/typo.py"], "no source file 'tests/typo.py'"),
            (["bin/check.sh"], "use --command"),
            (["tests/notes.txt"], "'tests/notes.txt' was taken for a release"),
            (["a.cpp", "tests/notes.txt"], "'tests/notes.txt' was taken for a release"),
            (["a.cpp,torch"], "'a.cpp' was taken for a release"),
            (["--compile-only", "tests/notes.txt"], "neither a C++ nor a Python file"),
            ([""], "empty word"),
            (["--compile-only", ""], "no source file ''"),
        ]:
            self.assert_refused(["matrix", "--versions", "torch", *words], cause)
        self.assertEqual(self.calls(), [])


class RealCompilerTest(Sandbox):
    def setUp(self):
        super().setUp()
        self.env.update(PATH=os.environ["PATH"], CXX=COMPILER)

    def quick(self, code, status):
        return self.matrix("--quick", write(self.root / "test.cpp", code), status=status)

    def make_library(self, name, answer):
        lib = make(self.root / name) / "lib"
        subprocess.run(
            [COMPILER, "-shared", "-fPIC", "-xc++", "-", "-o", lib / "libtorch_cpu.so"],
            input=f"int answer() {{ return {answer}; }}".encode(),
            check=True,
        )
        (lib / "libc10.so").symlink_to("libtorch_cpu.so")
        return lib

    def test_links_several_sources_into_one_program(self):
        self.make_library("torch", 20)
        write(self.root / "a/part.cpp", "int answer(); int twice() { return 2 * answer(); }")
        write(self.root / "b/part.cpp", "int twice(); int main() { return twice() - 40; }")
        [row] = self.matrix("a/part.cpp", "--versions", "torch", "b/part.cpp")
        self.assertEqual(row["outcome"], "passed")

    def test_checks_the_syntax_of_every_source(self):
        make(self.root / "torch")
        write(self.root / "good.cpp", "")
        for name in ("bad.cpp", "bad.cu"):
            write(self.root / name, "not C++")
            [row] = self.matrix("--compile-only-versions", "torch", "good.cpp", name, status=1)
            self.assertIn(f"cannot compile '{name}'", row["message"])

    def test_runs_with_the_named_library_whatever_the_loader_path(self):
        self.make_library("torch", 0)
        lib = self.make_library("other", 1)
        write(self.root / "test.cpp", "int answer(); int main() { return answer(); }")
        words = ["--versions", "torch", "other", "test.cpp"]
        rows = self.matrix(*words, status=1, LD_LIBRARY_PATH=str(lib))
        self.assertEqual(column(rows, "outcome"), ["passed", "failed"])
        self.assertEqual(rows[1]["step"], "run")

    def test_the_shim_compiles_with_every_signature(self):
        rows = self.matrix("--quick")
        self.assertEqual(column(rows, "arguments"), [4, 4, 5, 5, 3])
        self.assertEqual(column(rows, "outcome"), ["compiled"] * 5)

    def test_quick_catches_a_guard_on_the_wrong_version(self):
        code = """#include <torch/csrc/autograd/input_buffer.h>
            void add(torch::autograd::InputBuffer& buffer) {
            #if TORCH_VERSION_MINOR > 8
              buffer.add(0, {}, {}, {}, nullptr);
            #else
              buffer.add(0, {}, {}, {});
            #endif
            }"""
        outcomes = column(self.quick(code, status=1), "outcome")
        self.assertEqual(outcomes, ["compiled", "failed", "compiled", "compiled", "skipped"])

    def test_quick_says_when_the_stand_ins_are_not_enough(self):
        for row in self.quick("#include <torch/not_imitated.h>", status=1):
            self.assertIn("use --compile-only", row["message"])
