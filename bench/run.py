#!/usr/bin/env python3
"""Measures accrue beside libtorch in one run, and prints a table of ratios and targets."""

from __future__ import annotations

import argparse
import os
import re
import sys
from pathlib import Path

from programs import ROOT, BenchError, Programs, build, find_libtorch
from rows import ROWS, Context, Line

COLUMNS = ("row", "threads", "accrue", "beside", "peer", "ratio", "target", "")
WIDTHS = (max(len(row.name) for row in ROWS), 7, 10, 12, 10, 8, 11, 6)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--filter", default="", metavar="REGEX", help="run only the rows whose name matches")
    add("--list", action="store_true", help="print the names of the rows and stop")
    add("--threads", type=positive, nargs="+", metavar="N", help="default: 1, then all cores")
    add("--rounds", type=positive, default=5, help="turns that each library gets (default: 5)")
    add("--libtorch", type=Path, metavar="DIR", help="a folder with its include/ and lib/")
    add("--build-dir", type=Path, default=ROOT / "build/release", metavar="DIR")
    add("--no-build", action="store_true", help="use the programs as they are")
    add("--strict", action="store_true", help="exit with status 1 if a target is missed")
    return parser.parse_args()


def print_cells(*cells: str) -> None:
    padded = (cell.ljust(width) for cell, width in zip(cells, WIDTHS, strict=True))
    print("|", " | ".join(padded), "|", flush=True)


def print_line(name: str, threads: str, line: Line) -> None:
    verdict = {True: "met", False: "MISSED", None: ""}[line.met]
    print_cells(name, threads, line.ours, line.beside, line.peer, line.ratio, line.target, verdict)


def print_heading(programs: Programs, rounds: int) -> None:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    print(f"{model[1] if model else os.uname().machine}; best of {rounds} rounds")
    print(f"accrue on {programs.ours.describe()}; libtorch {programs.peer.describe()}\n")
    print_cells(*COLUMNS)
    print_cells(*("-" * width for width in WIDTHS))


def run(arguments: argparse.Namespace) -> bool:
    """Returns whether every target was met."""
    rows = [row for row in ROWS if re.search(arguments.filter, row.name)]
    if not rows:
        raise BenchError(f"no row matches '{arguments.filter}'; --list shows their names")
    if arguments.list:
        print(*(row.name for row in rows), sep="\n")
        return True

    build_dir = arguments.build_dir.resolve()
    programs = Programs(build_dir, find_libtorch(arguments.libtorch, build_dir))
    if not arguments.no_build:
        build(programs, with_example=any(row.needs_example for row in rows))
    print_heading(programs, arguments.rounds)

    thread_counts = arguments.threads or sorted({1, len(os.sched_getaffinity(0))})
    plan = [(row, threads) for threads in thread_counts for row in rows if row.threaded]
    plan += [(row, 1) for row in rows if not row.threaded]
    verdicts: list[bool | None] = []
    for row, threads in plan:
        for line in row.measure(Context(programs, threads, arguments.rounds)):
            print_line(row.name, str(threads), line)
            verdicts.append(line.met)
    print(f"\nTargets: {verdicts.count(True)} met, {verdicts.count(False)} missed.")
    return False not in verdicts


def main() -> int:
    arguments = parse_arguments()
    try:
        all_met = run(arguments)
    except (BenchError, re.error) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 1 if arguments.strict and not all_met else 0


if __name__ == "__main__":
    sys.exit(main())
