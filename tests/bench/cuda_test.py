"""`accrue bench` under the stand-in for CUDA, where results are checked and nothing is timed."""

import os
import shutil
from pathlib import Path

from support import Program

EXAMPLE = Path(__file__).parents[2] / "examples/kernels/my_kernel.cu"


class UnderStandIn(Program):
    def setUp(self):
        super().setUp()
        del self.environment["CUDA_VISIBLE_DEVICES"]
        self.environment["LD_LIBRARY_PATH"] = os.environ["ACCRUE_STANDIN"]


class StandIn(UnderStandIn):
    def test_kernels_and_peers_are_checked_on_a_later_device(self):
        # CUB is slow to compile, so it is left to the class below.
        (self.root / self.save("nvcc", "#!/bin/sh\nexit 1\n")).chmod(0o755)
        self.environment["PATH"] = str(self.root)
        cases = self.measure("--device cuda:1 --size 1000 --streams 1 2 --peers cuda")
        self.assertRegex(self.output, "missing peer CUB: put the nvcc .*cannot compile for CUB")
        self.assertLessEqual({"accrue", "cuBLAS", "copy"}, set(cases[0]["rows"]))
        self.assert_statuses(cases, "simulated")
        self.assertIn("simulated", self.results["hardware"]["cuda:1"])

    def test_lists_and_the_engine_are_checked(self):
        cases = self.measure("--device cuda:1 --suite list engine --tensors 5 --size 64")
        self.assert_statuses(cases, "simulated")

    def test_whole_steps_are_checked_and_their_timing_is_rehearsed(self):
        cases = self.measure("--device cuda:1 --suite gpu --width 64 --tokens 4 --filter captured")
        self.assertEqual(len(cases), 1)
        self.assert_statuses(cases, "simulated")

    def test_whole_steps_are_right_on_sim(self):
        cases = self.measure("--device sim:1 --suite gpu --width 64 --tokens 8")
        self.assertEqual(len(cases), 5)
        self.assert_statuses(cases, "simulated")

    def test_a_stand_in_is_not_taken_for_a_gpu(self):
        cases = self.measure("--size 256 --types f32")
        self.assertEqual([case["axes"]["device"] for case in cases], ["cpu"])

    def test_a_refused_or_absent_card_is_an_error(self):
        self.environment |= {"STANDIN_DEVICES": "2", "STANDIN_CAPABILITY": "6.1,12.1"}
        self.assertIn("capability 6.1", self.bench("--device", "cuda:0", status=2))
        self.assertIn("the last GPU is cuda:1", self.bench("--device", "cuda:2", status=2))

    def test_a_users_kernel_joins_and_a_wrong_one_is_reported(self):
        if not shutil.which("nvcc"):
            self.skipTest("nvcc is not on the path")
        head, code = EXAMPLE.read_text().split("\n\n", 1)
        wrong = {"subtracts": code.replace("+=", "-="), "astray": code.replace(", 0, stream>", ">")}
        for name, text in wrong.items():
            head += f"\nnamespace {name} {{\n{text.replace('my kernel', name)}}}"
        files = str(EXAMPLE), self.save("wrong.cu", head)
        (case,) = self.measure("--device cuda:1 --size 1000", "--kernel", *files, status=1)
        self.assertEqual(case["rows"]["my kernel"]["status"], "simulated")
        self.assertIn("element 0 of 1000", case["rows"]["subtracts"]["note"])
        self.assertEqual(case["rows"]["astray"]["status"], "wrong")


class Cub(UnderStandIn):
    def test_cub_is_compiled_once_and_is_right_for_every_type_pair(self):
        flags = "--device cuda:1 --size 1000 --peers cuda"
        cases = self.measure(f"{flags} --types all")
        if "defines no accrue::bench::Kernel" in self.results["missing"].get("CUB", ""):
            self.skipTest("this CUB has no DeviceTransform")
        self.assertEqual([case["rows"]["CUB"]["status"] for case in cases], ["simulated"] * 16)
        again = self.start(*flags.split())
        self.assertRegex(again.stdout, r"peer CUB: \d+\.\d+\.\d+")
        self.assertNotIn("Compiling", again.stderr)
