"""copy_project.py TO CACHE: copies the working folder, without what earlier builds left in it."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

# A folder that holds one of these is an environment, a build folder or a cache.
MARKS = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt", ".ninja_log", "CACHEDIR.TAG")
# What Python and setuptools make, which a project without git has no other way to name.
PRODUCTS = (
    "__pycache__",
    "*.egg-info",
    "*.cpython-*.so",
    "*.abi3.so",
    "build/bdist.*",
    "build/lib",
    "build/lib.*",
    "build/temp.*",
)


def listed_by_git(folder: Path, *kinds: str) -> set[Path]:
    """Nothing if the folder is in no repository, or is itself ignored."""
    if not shutil.which("git") or not any((f / ".git").exists() for f in (folder, *folder.parents)):
        return set()
    git = ["git", "-C", str(folder)]
    if subprocess.run([*git, "check-ignore", "--quiet", "."]).returncode == 0:
        return set()
    names = subprocess.check_output([*git, "ls-files", "-z", *kinds]).split(b"\0")
    return {folder / os.fsdecode(name) for name in names if name}


def is_product(path: Path) -> bool:
    return any(map(path.match, PRODUCTS)) or any(os.path.exists(path / mark) for mark in MARKS)


def copy(folder: Path, to: Path, root: Path, left_out: set[Path], tracked: set[Path]) -> None:
    to.mkdir()
    if folder == root or (folder / ".git").exists():
        ignored = ("--others", "--ignored", "--exclude-standard", "--directory")
        left_out = left_out | listed_by_git(folder, *ignored)
        tracked = {each for file in listed_by_git(folder) for each in (file, *file.parents)}
    for path in folder.iterdir():
        name = path.relative_to(root)
        if path in left_out or (
            path not in tracked and ".git" not in name.parts and is_product(name)
        ):
            continue
        if path.is_symlink():
            # A link into the project leads into the copy, and any other to where it did.
            target = Path(os.path.realpath(path))
            inside = root in (target, *target.parents)
            (to / path.name).symlink_to(os.path.relpath(target, folder) if inside else target)
        elif path.is_dir():
            copy(path, to / path.name, root, left_out, tracked)
        elif path.is_file():
            shutil.copy2(path, to)


if __name__ == "__main__":
    destination, cache = (Path(word).resolve() for word in sys.argv[1:])
    try:
        copy(Path.cwd(), destination, Path.cwd(), {destination.parent, cache}, set())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
