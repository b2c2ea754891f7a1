"""python -m accrue_torch: runs a program under the checker, and reports what it found."""

import argparse
import ctypes
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from . import __version__, _suppressions
from ._journal import Journal
from ._report import RACE_STATUS, UNCHECKED_STATUS, Findings, as_text

FORWARDED = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
PR_SET_PDEATHSIG = 1


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m accrue_torch",
        usage="%(prog)s [options] (SCRIPT | -m MODULE | -c CODE | PROGRAM) [its arguments]",
        description="Runs a PyTorch program that uses CUDA on the CPU, and reports the races "
        "between its streams. Every Python process that it starts is checked too.",
        epilog=f"The exit status is {RACE_STATUS} if there is a race, {UNCHECKED_STATUS} if "
        "something could not be checked, and otherwise the program's own.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"accrue-torch {__version__}")
    parser.add_argument("--json", metavar="FILE", help="write a report in JSON")
    parser.add_argument("--junit", metavar="FILE", help="write a report in JUnit XML")
    _suppressions.add_options(parser.add_argument, "--")
    return parser


def split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Our options end where the program starts, and all that follows is its own."""
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        if arguments[at] == "--":
            return arguments[:at], arguments[at + 1 :]
        if arguments[at] in ("-m", "-c", "-u", "-"):
            break
        at += 1 if "=" in arguments[at] else 2
    return arguments[:at], arguments[at:]


def command_for(program: list[str]) -> list[str]:
    name = program[0]
    # This Python's torchrun is found even if its environment has not been activated.
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    is_pythons_option = name.startswith("-")
    found = None if is_pythons_option or name.endswith(".py") else shutil.which(name, path=path)
    if found:
        return [found, *program[1:]]
    if is_pythons_option or os.path.exists(name):
        return [sys.executable, *program]
    raise ValueError(f"there is no script or program {name!r}")


def prepare_report(file: str | None, program: list[str]) -> Path | None:
    """Fails now rather than after the run, and leaves no report of an earlier one."""
    if file is None:
        return None
    path = Path(file)
    if {"RANK", "LOCAL_RANK"} <= set(os.environ):  # A launcher has started one of us for each rank.
        path = path.with_stem(f"{path.stem}.rank{os.environ['RANK']}")
    if path.is_file() and any(os.path.isfile(each) and path.samefile(each) for each in program):
        raise ValueError(f"a report would overwrite {file!r}, which the program is given")
    path.write_text("")
    return path


def run(command: list[str], findings: Findings) -> int:
    """Prints each race as it is found. Returns the status, which is negative for a signal."""
    environment = dict(os.environ)
    journal = Journal(environment)
    signals = FORWARDED | {signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)

    def prepare_child() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # That one cannot be forwarded.

    child = subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=prepare_child)
    while True:
        status = child.poll()
        for race in findings.add(journal.read_new()):
            print(as_text(race), file=sys.stderr, flush=True)
        if status is not None:
            journal.close()
            return status
        received = signal.sigtimedwait(signals, 0.2)
        # A terminal's signal has no sender, and has gone to the child as well.
        if received and received.si_signo in FORWARDED and received.si_pid != 0:
            child.send_signal(received.si_signo)


def main() -> int:
    parser = make_parser()
    ours, program = split(sys.argv[1:])
    options = parser.parse_args(ours)
    if sys.platform != "linux":
        parser.error(f"the checker runs on Linux only, and this is {sys.platform}")
    if not program:
        parser.error("name a script to run")
    try:
        command = command_for(program)
        patterns = _suppressions.read_patterns(options.suppress, options.suppressions)
        inputs = [*program, options.suppressions or ""]
        json, junit = (prepare_report(each, inputs) for each in (options.json, options.junit))
        findings = Findings(patterns)
        status = run(command, findings)
    except (OSError, ValueError) as error:
        parser.exit(UNCHECKED_STATUS, f"accrue: {error}\n")

    print(findings.summary(status), file=sys.stderr, flush=True)
    if json:
        json.write_text(findings.as_json(program, status), encoding="utf-8")
    if junit:
        junit.write_text(findings.as_junit(shlex.join(program), status), encoding="utf-8")
    if findings.stops or findings.races:
        return UNCHECKED_STATUS if findings.stops else RACE_STATUS
    if status < 0:  # End by the same signal.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    return status


if __name__ == "__main__":
    sys.exit(main())
