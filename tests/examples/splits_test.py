"""A real model ends with the same weights for every split. GPT2 and MODEL give the paths."""

import hashlib
import json
import os
import signal
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path


def position_in(checkpoint):
    with checkpoint.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        return int(json.loads(file.read(length))["__metadata__"]["accrue/window/position"])


class Splits(unittest.TestCase):
    def command(self, flags):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.output = Path(folder.name)
        run = [os.environ["GPT2"], "--model", os.environ["MODEL"], "--output", folder.name]
        return [*run, "--steps", "20", *flags.split()]

    def weights_after(self, command):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return hashlib.sha256((self.output / "model.safetensors").read_bytes()).hexdigest()

    def interrupt_in_mid_window(self, command):
        for _ in range(5):
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
                next(line for line in child.stdout if line.startswith("step "))
                time.sleep(0.2)
                child.send_signal(signal.SIGINT)
                child.communicate()
            self.assertEqual(child.returncode, 130)
            if position_in(self.output / "checkpoint.safetensors") > 0:
                return
        self.fail("every interruption fell between windows")

    def test_weights_are_identical(self):
        # The weights, gradients and optimizer state, and a third of what one batch adds to those.
        for dtype, limit in (("float32", "1488MB"), ("bfloat16", "1610MB")):
            with self.subTest(dtype):
                flags = f"--dtype {dtype} --split-invariant"
                whole = self.command(f"{flags} --micro-batch-size 8 --window 1")
                expected = self.weights_after(whole)
                pairs = self.command(f"{flags} --micro-batch-size 2 --window 4 --threads 1")
                self.assertEqual(self.weights_after(pairs), expected)
                singles = self.command(f"{flags} --micro-batch-size 1 --window 8")
                self.interrupt_in_mid_window(singles)
                self.assertEqual(self.weights_after(singles), expected)
                fitted = self.command(f"--dtype {dtype} --window 8 --memory-limit {limit}")
                self.assertEqual(self.weights_after(fitted), expected)
