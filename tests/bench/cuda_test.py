"""`accrue bench` under the stand-in for CUDA, where results are checked and nothing is timed."""

import os
import shutil
from pathlib import Path

from support import Program

EXAMPLE = Path(__file__).parents[2] / "examples/kernels/my_kernel.cu"


class StandIn(Program):
    def setUp(self):
        super().setUp()
        del self.environment["CUDA_VISIBLE_DEVICES"]
        self.environment["LD_LIBRARY_PATH"] = os.environ["ACCRUE_STANDIN"]

    def test_kernels_and_peers_are_checked_on_a_later_device(self):
        cases = self.measure("--device cuda:1 --size 1000 --streams 1 2 --peers cuda")
        self.assertLessEqual({"accrue", "cuBLAS", "copy"}, set(cases[0]["rows"]))
        self.assert_statuses(cases, "simulated")
        self.assertIn("simulated", self.results["hardware"]["cuda:1"])

    def test_lists_and_the_engine_are_checked(self):
        cases = self.measure("--device cuda:1 --suite list engine --tensors 5 --size 64")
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
        text = EXAMPLE.read_text().replace("+=", "-=").replace('"my kernel"', '"subtracts"')
        astray = EXAMPLE.read_text().replace(", 0, stream>", ">").replace("my kernel", "astray")
        files = str(EXAMPLE), self.save("wrong.cu", text), self.save("astray.cu", astray)
        (case,) = self.measure("--device cuda:1 --size 1000", "--kernel", *files, status=1)
        self.assertEqual(case["rows"]["my kernel"]["status"], "simulated")
        self.assertIn("element 0 of 1000", case["rows"]["subtracts"]["note"])
        self.assertEqual(case["rows"]["astray"]["status"], "wrong")
