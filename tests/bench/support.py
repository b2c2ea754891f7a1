"""Runs `accrue bench` in a folder of its own."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples/kernels"


class Program(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)
        self.environment = {**os.environ, "XDG_CACHE_HOME": folder.name, "CUDA_VISIBLE_DEVICES": ""}

    def save(self, name, content):
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        (self.root / name).write_bytes(content)
        return name

    def launch(self, *words):
        return subprocess.Popen(
            [os.environ["ACCRUE"], "bench", *words],
            cwd=self.root,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )

    def start(self, *words):
        with self.launch(*words) as process:
            output, errors = process.communicate()
        return subprocess.CompletedProcess(words, process.returncode, output, errors)

    def bench(self, *words, status=0):
        """Returns standard output, or standard error for the status of an error."""
        done = self.start(*words)
        self.errors = done.stderr
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stderr if status == 2 else done.stdout

    def measure(self, flags, *words, status=0):
        """Returns the cases of a brief run, each with its rows by name."""
        for flag, value in {"--peers": "none", "--threads": "1", "--samples": "2"}.items():
            if flag not in flags:
                flags += f" {flag} {value}"
        self.output = self.bench(*flags.split(), *words, "--json", "run.json", status=status)
        self.results = json.loads((self.root / "run.json").read_text())
        cases = self.results["cases"]
        return [{**case, "rows": {row["by"]: row for row in case["rows"]}} for case in cases]

    def assert_statuses(self, cases, status):
        self.assertTrue(cases)
        for case in cases:
            for row in case["rows"].values():
                self.assertEqual(row["status"], status, f"{case['name']}: {row}")
                self.assertEqual(bool(row["samples"]), status == "measured")
