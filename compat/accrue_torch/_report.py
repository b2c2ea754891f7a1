"""A run's findings, and their forms as text, JSON and JUnit XML."""

import json
import os
import re
from collections.abc import Iterable
from typing import Any
from xml.etree import ElementTree

from ._journal import Entry
from ._suppressions import is_suppressed

# docs/races.md describes both.
Race = dict[str, Any]
Place = dict[str, Any]

RACE_STATUS = 66
UNCHECKED_STATUS = 2


def short(place: Place | None) -> str:
    if not place:
        return "an unknown line"
    file = place["file"].removeprefix(os.getcwd() + os.sep)
    return f"{file}:{place['line']}"


def _places(race: Race, kind: str) -> list[Place]:
    return [each for side in ("first", "second") if (each := race[side][kind])]


def _lines(places: list[Place]) -> frozenset[tuple[str, int]]:
    return frozenset((each["file"], each["line"]) for each in places)


def title(race: Race) -> str:
    first, second = (short(race[side]["place"]) for side in ("first", "second"))
    return f"{race['kind']} between {first} and {second}"


def as_text(race: Race) -> str:
    tensor, memory = race["tensor"], race["memory"]
    name = f"`{tensor['name']}`, " if tensor["name"] else ""
    where = "pinned memory" if memory["pinned"] else tensor["device"]
    what = f"{name}{tensor['dtype']}{tensor['shape']} in {where}"
    made = f"allocated at {short(memory['allocated'])}"
    if race["kind"] == "early reuse":
        what += f", which may have the memory of a freed tensor of {memory['bytes']} bytes, {made}"
    elif memory["allocated"]:
        what += f", {made}"
    return "\n".join(
        [
            f"accrue: race: {race['kind']} on {what}",
            *_access_lines("first", race["first"]),
            *_access_lines("then", race["second"]),
            f"  fix    {race['fix']}",
        ]
    )


def _access_lines(label: str, access: dict[str, Any]) -> list[str]:
    def line(place: Place, prefix: str = "") -> str:
        return f"{'':9}{prefix}{short(place)}: {place['code']}".rstrip(": ")

    is_leafs = access["node"] == "AccumulateGrad"
    node = f", in {access['node']}{' or its hooks' * is_leafs}," if access["node"] else ""
    lines = [f"  {label:7}{access['operator']}{node} {access['access']}s on {access['stream']}"]
    if access["place"]:
        lines.append(line(access["place"]))
    if access["forward"]:
        origin = "for a node made at " if is_leafs else "for the forward of "
        lines.append(line(access["forward"], origin))
    # Inside a library, the lines that led there say as much as the last one does.
    outermost = [each for each in access["stack"] if "-packages" not in each["file"]][:1]
    for prefix, places in (("inside ", access["stack"][:1]), ("called from ", outermost)):
        lines += [line(each, prefix) for each in places if each != access["place"]]
    return lines


class Findings:
    def __init__(self, suppressions: Iterable[str]) -> None:
        self._suppressions = list(suppressions)
        self._races: dict[object, Race] = {}
        self.stops: list[str] = []
        self.is_used = False

    @property
    def races(self) -> list[Race]:
        return [each for each in self._races.values() if not each["suppressed"]]

    def add(self, entries: Iterable[Entry]) -> list[Race]:
        """Returns the races that are neither silenced nor between the same lines as a known one."""
        new = []
        for entry in entries:
            self.is_used |= entry["event"] != "stop"
            if entry["event"] == "stop" and entry["message"] not in self.stops:
                self.stops.append(entry["message"])
            if entry["event"] != "race":
                continue
            race = entry["race"]
            places = _places(race, "place")
            if len(_lines(places)) == 1:  # Such as one call of backward, which tells too little.
                places += _places(race, "forward")
            race["suppressed"] = any(is_suppressed(each, self._suppressions) for each in places)
            key = _lines(places)
            if self._races.setdefault(key, race) is race and not race["suppressed"]:
                new.append(race)
        return new

    def result(self, status: int) -> str:
        """`status` is the program's own."""
        if self.stops:
            return "unchecked"
        if self.races:
            return "races"
        return "failed" if status != 0 else "clean" if self.is_used else "unused"

    def summary(self, status: int) -> str:
        count, silenced = len(self.races), len(self._races) - len(self.races)
        lines = list(self.stops)
        if not self.stops and not self.is_used:
            lines.append("nothing was checked, because the program never used a CUDA device")
        elif not self.stops and status != 0:
            lines.append(f"the program ended with status {status}, and was checked up to there")
        if count or not lines:
            lines.append(f"{count or 'no'} race{'s' * (count != 1)}")
        if silenced:
            lines[-1] += f" ({silenced} suppressed)"
        return "\n".join(f"accrue: {each}" for each in lines)

    def as_json(self, command: list[str], status: int) -> str:
        report = {
            "format": 1,
            "command": command,
            "status": status,
            "result": self.result(status),
            "unchecked": self.stops,
            "races": list(self._races.values()),
        }
        return json.dumps(report, indent=2) + "\n"

    def as_junit(self, name: str, status: int) -> str:
        cases = [
            ("skipped" if each["suppressed"] else "failure", title(each), as_text(each))
            for each in self._races.values()
        ]
        # One more stands for the run itself, unless its races say all that there is to say.
        if self.stops or status != 0:
            cases.append(("error", name, self.summary(status)))
        elif not self.races:
            cases.append(("" if self.is_used else "skipped", name, self.summary(status)))

        tags = [tag for tag, _, _ in cases]
        suite = ElementTree.Element("testsuite", name="accrue races", tests=str(len(cases)))
        for key, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(key, str(tags.count(tag)))
        for tag, case_name, text in cases:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=case_name)
            if tag:
                ElementTree.SubElement(case, tag, message=text.splitlines()[0]).text = text
        ElementTree.indent(suite)
        xml = ElementTree.tostring(suite, encoding="unicode")
        # XML has no way to write these characters.
        xml = re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", xml)
        return f'<?xml version="1.0" encoding="utf-8"?>\n{xml}\n'
