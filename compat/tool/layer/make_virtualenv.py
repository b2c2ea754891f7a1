"""make_virtualenv.py WORK ROOT [FOLDER]: makes a throw-away virtualenv over this Python.

WORK/venv sees this Python's packages and FOLDER, and takes all that a command installs. A shell
enters it by reading WORK/activate. ROOT has the release's lib/ and share/cmake/.
"""

from __future__ import annotations

import importlib.metadata
import os
import re
import shlex
import shutil
import site
import sys
import sysconfig
import venv
from pathlib import Path

PYTHON = "python{}.{}".format(*sys.version_info)
# The two ways in which pip and conda start a script.
PYTHON_SCRIPT = re.compile(rb"#![^\n]*python|#!/bin/sh\n'''exec' ")


def import_release(root: Path) -> Path:
    """Returns the package's folder, once it is known to load and to use its own library."""
    package = Path(importlib.import_module("torch").__path__[0])
    maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
    for library in set(re.findall(r" (/.*/libtorch_cpu\.so)$", maps, re.MULTILINE)):
        if not os.path.samefile(library, root / "lib/libtorch_cpu.so"):
            sys.exit(f"torch loads {library}, which is not its own. Check LD_LIBRARY_PATH.")
    return package


def own_folders() -> tuple[list[str], list[Path]]:
    """This Python's folders of packages and of scripts, the first to be searched first."""
    packages = [*site.getsitepackages(), site.getusersitepackages()]
    scripts = [Path(sysconfig.get_path("scripts")), Path(sys.executable).parent]
    if site.getusersitepackages() in sys.path:
        scripts.insert(0, Path(site.getuserbase(), "bin"))
    return [f for f in sys.path if f in packages], [f for f in scripts if f.is_dir()]


def is_python_script(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK | os.X_OK):
        return False
    with path.open("rb") as file:
        return PYTHON_SCRIPT.match(file.read(512)) is not None


def add_scripts(programs: Path, folders: list[Path]) -> None:
    """A script names the Python that installed it, so each gets a wrapper for the new one."""
    scripts = {
        path.name: [str(path)]
        for folder in reversed(folders)
        for path in folder.iterdir()
        if is_python_script(path)
    }
    # Even where these are missing, PATH must not lead on to some other Python's.
    scripts.setdefault("pytest", ["-m", "pytest"])
    for name in ("pip", "pip3", PYTHON.replace("python", "pip")):
        scripts[name] = ["-m", "pip"]
    for name, words in scripts.items():
        if not (programs / name).exists():
            command = shlex.join([str(programs / "python"), *words])
            (programs / name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
            (programs / name).chmod(0o755)


def add_guard(folder: Path, package: Path) -> None:
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("guard.py"), folder / "_accrue_guard.py")
    (folder / "release.link").symlink_to(package)
    (folder / "sitecustomize.py").write_text(
        "import _accrue_guard\n_accrue_guard.run_hidden_sitecustomize()\n"
    )


def before(name: str, *values: object, separator: str = os.pathsep) -> dict[str, str]:
    return {name: separator.join(filter(None, [*map(str, values), os.environ.get(name)]))}


def variables(work: Path, root: Path, scripts: list[Path]) -> dict[str, str]:
    conda = Path(sys.base_prefix)
    return {
        "VIRTUAL_ENV": str(work / "venv"),
        **before(
            "PATH", work / "venv/bin", *(f for f in scripts if str(f) not in os.get_exec_path())
        ),
        **before("PYTHONPATH", work / "guard"),
        **before("CMAKE_PREFIX_PATH", root),
        # conda's PyTorch looks for some of its headers in the running environment.
        **(before("CPLUS_INCLUDE_PATH", conda / "include") if conda.resolve() == root else {}),
        "PYTHONDONTWRITEBYTECODE": "1",
        # An isolated build would fetch a PyTorch of its own. pip reads this 0 as "no isolation".
        "PIP_NO_BUILD_ISOLATION": "0",
        **before("PIP_CONSTRAINT", (work / "constraints.txt").as_uri(), separator=" "),
        "PIP_REQUIRE_VIRTUALENV": "1",
        "PIP_USER": "0",
        # These keep what they build, and do not note the release that it was built against.
        "PIP_CACHE_DIR": str(work / "pip"),
        "UV_CACHE_DIR": str(work / "uv"),
        "TORCH_EXTENSIONS_DIR": str(work / "extensions"),
        "TMPDIR": str(work / "tmp"),
    }


def main(work: Path, root: Path, *more: Path) -> None:
    package = import_release(root)
    packages, scripts = own_folders()
    has_pip = any(Path(folder, "pip").is_dir() for folder in packages)
    venv.create(work / "venv", symlinks=True, with_pip=not has_pip)
    add_scripts(work / "venv/bin", scripts)
    add_guard(work / "guard", package)
    (work / "tmp").mkdir()

    # Unlike --system-site-packages, this also works over another virtualenv.
    folders = [str(work / "guard"), *map(str, more), *packages]
    lines = [f"import site; site.addsitedir({folder!a})" for folder in folders]
    site_packages = next((work / "venv/lib").glob("*/site-packages"))
    (site_packages / "accrue.pth").write_text("\n".join([*lines, "import _accrue_guard\n"]))

    pins = [f"torch=={each.version}\n" for each in importlib.metadata.distributions(name="torch")]
    (work / "constraints.txt").write_text("".join(pins[:1]))

    lines = [f"export {k}={shlex.quote(v)}\n" for k, v in variables(work, root, scripts).items()]
    unset = "unset PYTHONHOME PIP_PREFIX PIP_PYTHON PIP_ROOT PIP_TARGET\n"
    (work / "activate").write_bytes(os.fsencode("".join([unset, *lines])))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
