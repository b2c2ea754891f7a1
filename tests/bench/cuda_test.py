"""`accrue bench` under the stand-in for CUDA, where results are checked and nothing is timed."""

import os
import shutil
import sys

from python_test import ON_CUDA
from support import EXAMPLES, Program

EXAMPLE = EXAMPLES / "my_kernel.cu"
# It reads 8 bytes at once, which a GPU refuses at an address that is no multiple of 8.
ALIGNED_LOAD = "if (i == 0 && count > 1) (void)*reinterpret_cast<const volatile double*>(term);"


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
        variants = {
            "subtracts": code.replace("+=", "-="),
            "astray": code.replace(", 0, stream>", ">"),
            "half_astray": code.replace(
                "add<<<", "add<<<count / 256 + 1, 256>>>(sum + 1, term + 1, count - 1);\nadd<<<"
            ).replace("(sum, term, count)", "(sum, term, count > 0)"),
            "tail": code.replace("i < count", "i < count / 8 * 8"),
            "clears": code.replace("+= term[i]", "+= term[i] == term[i] ? term[i] : 0"),
            "aligned": code.replace("term[i];", "term[i];\n" + ALIGNED_LOAD),
        }
        for name, text in variants.items():
            head += f"\nnamespace {name} {{\n{text.replace('my kernel', name)}}}"
        files = str(EXAMPLE), self.save("wrong.cu", head)
        flags = "--device cuda:1 --size 1024 --offset 0 1"
        first, second = (case["rows"] for case in self.measure(flags, "--kernel", *files, status=1))
        for rows in first, second:
            self.assertEqual(rows["my kernel"]["status"], "simulated")
            self.assertEqual(rows["astray"]["status"], "wrong")
            self.assertEqual(rows["half_astray"]["status"], "wrong")
            self.assertIn("size 1, offset 0: element 0", rows["subtracts"]["note"])
            self.assertIn("size 1, offset 0: element 0", rows["tail"]["note"])
            self.assertRegex(rows["clears"]["note"], "nan$")
        self.assertEqual(first["aligned"]["status"], "simulated")
        self.assertIn("its offset must be a multiple of 2", second["aligned"]["note"])

    def test_a_python_kernel_gets_device_memory_and_is_checked_on_its_own_stream(self):
        file = self.save("k.py", ON_CUDA)
        flags = "--device cuda:1 --size 1024 --cache warm cold"
        for case in self.measure(flags, "--kernel", file, "--pytorch", sys.executable, status=1):
            rows = case["rows"]
            self.assertEqual(rows["default"]["status"], "simulated", rows)
            self.assertEqual(rows["side"]["status"], "simulated", rows)
            self.assertEqual(rows["astray"]["status"], "wrong")
            self.assertIn("size 2, offset 0: element 1", rows["short"]["note"])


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
