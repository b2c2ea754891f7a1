"""The suite transformer at tiny sizes, alone and beside a peer that only claims its times."""

import sys
from pathlib import Path

from support import Program

TINY = "--width 64 --samples 3"

# Takes the place of the interpreter. Its answer to "time" depends on the job's setting.
FAKE_PYTHON = """
import struct
SECONDS = {"bf16 eager": 300, "bf16 compiled": 100, "AMP eager": 150, "AMP compiled": 900}
requests, replies = open(3, "rb"), open(3, "wb", buffering=0, closefd=False)
size = lambda: struct.unpack("N", requests.read(8))[0]
while True:
    verb, *words = [requests.read(size()).decode() for _ in range(size())]
    fields = ["ok"]
    if verb == "describe":
        fields += ["9.9"]
    elif verb == "make":
        job = dict(zip(words[::2], words[1::2]))
        fields += [job["precision"] + " " + job["mode"], "real"]
    elif verb == "time":
        fields += [str(SECONDS[words[0]] * int(words[1]))]
    replies.write(struct.pack("N", len(fields)))
    for field in fields:
        replies.write(struct.pack("N", len(field)) + field.encode())
"""


class Transformer(Program):
    def beside_a_fake(self, *words):
        python = self.root / self.save("python", f"#!{sys.executable}\n{FAKE_PYTHON}")
        python.chmod(0o755)
        flags = f"{TINY} --tokens 256 --filter linear --peers pytorch"
        (case,) = self.measure(flags, "--pytorch", python, *words)
        return case

    def test_every_kind_of_work_passes_its_check(self):
        # The reference for attention takes 128 queries at a time.
        cases = self.measure(f"{TINY} --tokens 24 130 --peers pytorch")
        self.assert_statuses(cases, "measured")
        self.assertEqual(
            {case["axes"]["work"] for case in cases},
            {"linear", "attention", "attention-peak", "step", "Accumulator"}
            | {"split-invariant", "split-invariant-peak"},
        )
        targets = {
            case["axes"]["work"]: [each["text"] for each in case["targets"]] for case in cases
        }
        self.assertEqual(targets["Accumulator"], ["at most 1.4x 'accrue, one batch'"])
        self.assertEqual(targets["split-invariant"], ["at most 1.1x 'accrue, option off'"])
        self.assertIn("missing peer PyTorch: pass --pytorch", self.output)

    def test_the_peak_of_attention_covers_its_output_and_three_gradients(self):
        (case,) = self.measure("--width 4096 --tokens 128 --types f32 --filter attention-peak")
        self.assertEqual(case["unit"], "bytes")
        # The system's count of resident pages lags a little.
        self.assertGreater(case["rows"]["accrue"]["samples"][0], 0.9 * 4 * (128 * 4096 * 4))

    def test_the_fastest_setting_is_named_and_those_far_behind_are_dropped(self):
        case = self.beside_a_fake()
        rows = case["rows"]
        self.assertEqual(self.results["peers"], {"PyTorch": "9.9"})
        self.assertEqual(rows["PyTorch bf16 compiled"]["samples"], [100] * 3)
        self.assertEqual(rows["PyTorch AMP eager"]["samples"], [150] * 3)
        self.assertEqual(rows["PyTorch AMP compiled"]["status"], "skipped")
        self.assertIn("3.00x that of PyTorch bf16 compiled", rows["PyTorch bf16 eager"]["note"])
        (target,) = case["targets"]
        self.assertRegex(target["found"], "x PyTorch bf16 compiled$")
        factor = 2 if "amx_bf16" in Path("/proc/cpuinfo").read_text() else 1
        self.assertEqual(target["text"], f"{factor}x the best peer")

    def test_a_run_without_compilation_says_so(self):
        case = self.beside_a_fake("--no-compile")
        self.assertRegex(case["targets"][0]["found"], "x PyTorch AMP eager$")
        self.assertRegex(self.output, "PyTorch bf16 compiled +skipped: --no-compile")
