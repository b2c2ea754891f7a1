#!/usr/bin/env python3
"""Checks that each relative link leads to a file, and to the heading that it names."""

import argparse
import itertools
import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pages import all_pages, blocks_of


@cache
def anchors_of(page: Path) -> set[str]:
    """By GitHub's rule: lower case, no punctuation, and a number after a repeated heading."""
    seen: Counter[str] = Counter()
    anchors = set()
    for opening, heading in itertools.pairwise(blocks_of(page)):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children or ())
            anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            anchors.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return anchors


def links_of(page: Path) -> Iterator[str]:
    for block in blocks_of(page):
        for part in block.children or ():
            if part.type in ("link_open", "image"):
                yield str(part.attrs.get("href", part.attrs.get("src")))


def faults_of(page: Path) -> Iterator[str]:
    for link in links_of(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists():
            yield f"{page}: {link}: there is no such file"
        elif url.fragment and target.suffix == ".md" and url.fragment not in anchors_of(target):
            yield f"{page}: {link}: there is no such heading"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, default=all_pages())
    faults = [fault for page in parser.parse_args().pages for fault in faults_of(page)]
    sys.stderr.writelines(f"{fault}\n" for fault in faults)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
