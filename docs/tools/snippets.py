#!/usr/bin/env python3
"""Compiles the manual's C++ and CUDA snippets. CONTRIBUTING.md has the rules."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pages import REFERENCE, ROOT, all_pages, blocks_of

TOOLS = Path(__file__).resolve().parent
SUFFIXES = {"cpp": ".cpp", "c++": ".cpp", "cuda": ".cu"}
PYTORCH = re.compile(r"\b(at|c10|compat)::|#include <(ATen|c10|torch|accrue/compat)/")
WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers", "-Wno-unused"]


@dataclass(frozen=True)
class Snippet:
    page: Path
    line: int
    suffix: str
    code: str

    @property
    def is_whole_file(self) -> bool:
        return self.suffix == ".cu" or self.code.startswith("#include")

    def located(self) -> str:
        """The code, marked so that errors point into the page."""
        return f'#line {self.line} "{self.page}"\n{self.code}'


def snippets_of(page: Path) -> Iterator[Snippet]:
    for block in blocks_of(page):
        if block.type == "fence" and block.map and (suffix := SUFFIXES.get(block.info.strip())):
            yield Snippet(page, block.map[0] + 2, suffix, block.content)


def gather(fragments: list[Snippet], context: str) -> str:
    """Makes each fragment the body of a function, in the namespace of its page's context."""
    lines = [f'#include "{TOOLS / context}"']
    for number, each in enumerate(fragments):
        page = re.sub(r"\W", "_", each.page.stem.lower())
        lines += [f"namespace {page}_page {{ void fragment{number}() {{", each.located(), "}}"]
    return "\n".join(lines) + "\n"


def compile_file(file: Path, includes: list[str]) -> bool:
    if file.suffix == ".cu":
        command = ["nvcc", "--Werror=all-warnings", "-c", "-o", f"{file}.o"]
    else:
        command = [os.environ.get("CXX", "c++"), "-fsyntax-only", *WARNINGS]
    return subprocess.run([*command, "-std=c++20", *includes, file]).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    # The tests compile and run the recipes.
    pages = [page for page in all_pages() if page not in (REFERENCE, ROOT / "docs/recipes.md")]
    parser.add_argument("pages", nargs="*", type=Path, default=pages)
    parser.add_argument(
        "--build", type=Path, default=ROOT / "build/release", help="a configured build folder"
    )
    parser.add_argument(
        "--libtorch", type=Path, help="compile the snippets that need PyTorch, and not the others"
    )
    arguments = parser.parse_args()
    torch: Path | None = arguments.libtorch

    # Our own <torch/torch.h> must not hide PyTorch's.
    own = [each for each in ROOT.glob("*/include") if each.parent.name != "torch-api"]
    includes = [f"-I{each}" for each in (*own, arguments.build / "runtime/include")]
    for folder in ("include", "include/torch/csrc/api/include") if torch else ():
        includes += ["-isystem", f"{torch}/{folder}"]

    snippets = [each for page in arguments.pages for each in snippets_of(page)]
    snippets = [each for each in snippets if bool(PYTORCH.search(each.code)) == bool(torch)]
    if not shutil.which("nvcc") and any(each.suffix == ".cu" for each in snippets):
        print("NOT TESTED: the CUDA snippets, because nvcc is not on the path.")
        snippets = [each for each in snippets if each.suffix != ".cu"]
    if not snippets:
        parser.error("there is no snippet to compile")

    sources = [(each.suffix, each.located()) for each in snippets if each.is_whole_file]
    if fragments := [each for each in snippets if not each.is_whole_file]:
        sources.append((".cpp", gather(fragments, "context_torch.h" if torch else "context.h")))

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        files = [Path(scratch, f"{number}{suffix}") for number, (suffix, _) in enumerate(sources)]
        for file, (_, code) in zip(files, sources, strict=True):
            file.write_text(code)
        failed = list(pool.map(lambda file: compile_file(file, includes), files)).count(False)
    print(f"{len(snippets)} snippets in {len(files)} files, of which {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
