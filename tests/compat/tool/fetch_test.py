import signal
import time

from sandbox import Sandbox, column


class CondaTest(Sandbox):
    def setUp(self):
        super().setUp()
        self.add_tool("micromamba")

    def installs(self):
        return [call[call.index("--prefix") + 2 :] for call in self.calls("micromamba", "create")]

    def start_hanging_download(self):
        process = self.start("matrix", "--versions", "2.9.1", FAKE_INSTALL="hang")
        while not self.log.with_suffix(".hanging").exists():
            self.assertIsNone(process.poll())
            time.sleep(0.01)
        return process

    def test_takes_versions_as_people_type_them(self):
        typed = ["2.9,v2.9.1", "2.9.1+cu128 2.10.0a0+gitabc,", "2.10.0.dev20251101", "latest"]
        rows = self.matrix("--versions", *typed)
        self.assertEqual(column(rows, "version"), ["2.9.1"] * 3 + ["2.10.0"] * 2 + ["2.12.1"])
        self.assertIn("2.10.0a0+gitabc (conda-forge): using release 2.10.0", self.errors)
        builds = ["2.9.1=cpu_generic*", "2.10.0=cpu_generic*", "2.12.1=cpu*"]
        self.assertEqual(self.installs(), [["libtorch=" + build] for build in builds])
        for call in self.calls("micromamba"):
            self.assertEqual(call[2:5], ["--override-channels", "-c", "conda-forge"])

    def test_a_missing_release_is_named_with_those_that_exist(self):
        rows = self.matrix("--versions", "2.1", "2.9.7", "2.7", status=1)
        self.assertEqual(column(rows, "outcome"), ["failed", "failed", "passed"])
        self.assertEqual(
            rows[1]["message"],
            "conda-forge has no PyTorch 2.9.7; it has 2.7.1, 2.9.0, 2.9.1, 2.10.0, 2.12.1",
        )

    def test_a_cached_release_needs_no_tool(self):
        (self.root / "bin/micromamba").rename(self.root / "bin/conda")
        self.matrix("--versions", "2.9.1")
        (self.root / "bin/conda").unlink()
        self.matrix("--versions", "2.9.1", "--compile-only-versions", "2.9.1")

    def test_an_install_without_dependencies_is_never_run(self):
        self.matrix("--versions", "2.9.1", "--compile-only")
        self.assertIn("-fsyntax-only", self.calls("c++")[0])
        self.matrix("--versions", "2.9.1")
        self.assertEqual(["--no-deps" in words for words in self.installs()], [True, False])

    def test_a_failed_download_is_not_kept(self):
        [row] = self.matrix("--versions", "2.9.1", status=1, FAKE_INSTALL="fail")
        self.assertEqual((row["step"], row["log"]), ("fetch", "connection reset\n"))
        self.matrix("--versions", "2.9.1")

    def test_an_interrupted_download_is_not_kept(self):
        process = self.start_hanging_download()
        process.terminate()
        process.communicate()
        self.assertEqual(process.returncode, -signal.SIGTERM)
        self.assertFalse((self.cache / "conda-2.9.1").exists())
        self.matrix("--versions", "2.9.1")

    def check_that_a_second_run_waits(self):
        with self.start("matrix", "--versions", "2.9.1") as second:
            self.assertIn("waiting for another process", second.stderr.readline())
            self.log.with_suffix(".go").touch()
            self.assertEqual(second.wait(), 0)

    def test_a_killed_runs_installer_is_waited_for_and_its_work_redone(self):
        with self.start_hanging_download() as first:
            first.kill()
        self.check_that_a_second_run_waits()
        self.assertEqual(len(self.installs()), 2)

    def test_two_runs_share_one_download(self):
        with self.start_hanging_download() as first:
            self.check_that_a_second_run_waits()
            self.assertEqual(first.wait(), 0)
        self.assertEqual(len(self.installs()), 1)


class PipTest(Sandbox):
    def setUp(self):
        super().setUp()
        self.add_tool("pip")

    def installs(self):
        return [[word for word in call if "==" in word] for call in self.calls("pip", "install")]

    def test_fetches_only_the_cuda_wheels_that_the_cpu_library_loads(self):
        self.matrix("--versions", "pip:2.9", "--compile-only")
        self.assertEqual(self.installs(), [["torch==2.9.1"]])
        self.matrix("--source", "pip", "--versions", "2.9.1", "latest")
        expected = [
            ["nvidia-cuda-runtime-cu12==12.8", "nvidia-cuda-cupti-cu12==12"],
            ["torch==2.13.0"],
            ['cuda-toolkit[cudart,cupti]==13.0; platform_system == "Linux"'],
        ]
        self.assertEqual(self.installs()[1:], expected)
        self.assertTrue((self.cache / "pip-2.9.1/torch/lib/../../nvidia/libcudart.so").exists())

    def test_another_index_has_entries_of_its_own(self):
        self.matrix("--versions", "pip:2.9.1", "--compile-only")
        self.matrix("--versions", "pip:2.9.1", "--index-url", "file:///cpu")
        self.assertEqual(self.installs(), [["torch==2.9.1"], ["torch==2.9.1+cpu"]])
        (self.root / "bin/pip").unlink()
        self.matrix("--versions", "pip:2.9.1", "--index-url", "file:///cpu")

    def test_finds_a_release_that_is_older_than_this_python(self):
        rows = self.matrix("--versions", "pip:2.1", "pip:2.0", status=1)
        self.assertEqual(rows[0]["version"], "2.1.2")
        self.assertIn("--python-version", self.calls("pip", "install")[0])
        self.assertIn("pip's index has no PyTorch 2.0; it has 2.1.2", rows[1]["message"])

    def test_says_to_install_pip(self):
        (self.root / "bin/pip").unlink()
        [row] = self.matrix("--versions", "pip:2.9.1", status=1)
        self.assertIn("needs pip", row["message"])
