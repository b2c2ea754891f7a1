#!/usr/bin/env python3
"""Runs clang-tidy on every .cpp file of a build: tidy.py BUILD FILES_IN_A_BATCH

Most of its time goes on library headers, so files that share a folder and flags are checked as one.
Only in batches of 1 do the few checks run that look at a main file alone.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
Flags = tuple[str, ...]


def find_batches(build: Path, size: int) -> list[tuple[Flags, list[Path]]]:
    groups: dict[tuple[Flags, Path], list[Path]] = defaultdict(list)
    seen = set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file, words = Path(entry["file"]), shlex.split(entry["command"])
        flags = tuple(words[1 : words.index("-o")])
        # A file that several targets compile with the same macros is checked once.
        macros = tuple(flag for flag in flags if re.match("-D(?!GTEST_)", flag))
        if file.suffix != ".cpp" or build in file.parents or (file, macros) in seen:
            continue
        seen.add((file, macros))
        includes_itself = "foreach_target.h" in file.read_text()
        groups[flags, file if includes_itself else file.parent].append(file)
    return [
        (flags, files[first : first + size])
        for (flags, _), files in groups.items()
        for first in range(0, len(files), size)
    ]


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def tidy(file: str | Path, *flags: str) -> subprocess.CompletedProcess[str]:
    return run("clang-tidy", "-quiet", f"--config-file={ROOT}/.clang-tidy", file, "--", *flags)


def check_alone(flags: Flags, file: Path) -> bool:
    done = tidy(file, *flags)
    if done.returncode != 0:
        print(done.stdout, flush=True)
    return done.returncode == 0


def check(flags: Flags, files: list[Path]) -> bool:
    if len(files) == 1:
        return check_alone(flags, files[0])
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as whole:
        whole.writelines(f'#include "{file}"  // NOLINT\n' for file in files)
        whole.flush()
        trial = run("clang++", *flags, "-w", "-fsyntax-only", "-ferror-limit=0", whole.name)
        if trial.returncode == 0:
            if tidy(whole.name, *flags, "-Wno-shadow").returncode == 0:
                return True
            # A finding may come only of putting the files together.
            verdicts = [check_alone(flags, file) for file in files]
            return all(verdicts)
    blamed = set(re.findall(r"^(.*):\d+:\d+: error:", trial.stdout, re.MULTILINE))
    clashing = [file for file in files[1:] if str(file) in blamed] or files[len(files) // 2 :]
    return check(flags, [file for file in files if file not in clashing]) & check(flags, clashing)


def main() -> int:
    batches = find_batches(Path(sys.argv[1]).resolve(), int(sys.argv[2]))
    batches.sort(key=lambda batch: -len(batch[1]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda batch: check(*batch), batches))
    print(f"clang-tidy read {sum(len(files) for _, files in batches)} files.")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
