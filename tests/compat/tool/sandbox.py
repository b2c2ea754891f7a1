"""A test case whose PATH has only the fake programs that it asks for."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from mock_torch import write

# What it links runs $FAKE_TEST.
FAKE_COMPILER = """#!/bin/sh
(printf 'c++'; printf '\\t%s' "$@"; echo) >> "$FAKE_LOG"
for word; do
  if [ "$previous" = -o ]; then
    printf '#!/bin/sh\\neval "$FAKE_TEST"\\n' > "$word" && /bin/chmod +x "$word"
  fi
  previous=$word
done
"""


class Sandbox(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        # Every path in every test is one that a shell or -Wl, would take apart.
        self.root = Path(folder.name).resolve() / """it's "a, b" $(c) <&>"""
        (self.root / "tmp").mkdir(parents=True)
        self.cwd = self.root
        self.log = write(self.root / "calls", "")
        self.cache = self.root / "cache/accrue"
        self.env = {
            "PATH": str(self.root / "bin"),
            "XDG_CACHE_HOME": str(self.cache.parent),
            "TMPDIR": str(self.root / "tmp"),
            "FAKE_LOG": str(self.log),
            **{name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")},
        }
        self.add_program("c++", FAKE_COMPILER)

    def add_program(self, name, text):
        path = write(self.root / "bin" / name, text)
        path.chmod(0o755)
        return path

    def add_tool(self, name):
        self.add_program(
            name,
            f"#!{sys.executable} -SB\nimport sys\nsys.path[0] = {str(Path(__file__).parent)!r}\n"
            "import fake_tool\nfake_tool.main()\n",
        )

    def calls(self, *start):
        """The logged command lines that start with these words."""
        lines = [line.split("\t") for line in self.log.read_text().splitlines()]
        return [line for line in lines if line[: len(start)] == list(start)]

    def start(self, *words, **env):
        return subprocess.Popen(
            [os.environ["ACCRUE"], "compat", *words],
            cwd=self.cwd,
            env={**self.env, **env},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )

    def accrue(self, *words, status=0, **env):
        """Returns standard output, and leaves standard error in `self.errors`."""
        process = self.start(*words, **env)
        output, self.errors = process.communicate()
        self.assertEqual(process.returncode, status, self.errors)
        return output

    def matrix(self, *words, **options):
        return json.loads(self.accrue("matrix", "--format", "json", *words, **options))

    def assert_refused(self, words, cause, **env):
        self.accrue(*words, status=2, **env)
        self.assertIn(cause, self.errors)


def column(rows, key):
    return [row[key] for row in rows]
