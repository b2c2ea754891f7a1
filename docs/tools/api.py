#!/usr/bin/env python3
"""Writes docs/api.md from the public headers. It needs doxygen and clang-format.

Doxygen says what is public, and gives each declaration without its body. Comments are copied from
the headers, because Doxygen would drop the plain ones and take `#if` or `*result` for markup.
"""

import argparse
import difflib
import itertools
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element, parse

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(__file__).resolve().parent

PREFACE = """\
<!-- docs/tools/api.py writes this page from the headers. Edit those, and run it again. -->

# API reference

Every public name, by header. What is not here is private, and may change in any release. That
includes all in a `detail` namespace or folder: where a signature shows such a type, use `auto`.

`<accrue/accrue.h>` includes the whole runtime except `data.h`, `serialize.h`, `mpi.h` and `nccl.h`,
and defines `ACCRUE_VERSION_MAJOR`, `ACCRUE_VERSION_MINOR` and `ACCRUE_VERSION_PATCH`.
`ACCRUE_SETTING(Type, name, default)` stands for a getter `name()` and a setter `name(value)` that
can be chained. `ACCRUE_MODULE(Name)` and `ACCRUE_LAYER(Name)` make `Name` the holder of `NameImpl`.
[Porting](porting.md) lists what `<torch/torch.h>` adds.
"""


@dataclass(frozen=True, order=True)
class Place:
    header: Path
    line: int  # Counts from 0.

    @staticmethod
    def of(element: Element) -> "Place":
        location = element.find("location")
        assert location is not None
        return Place(Path(location.attrib["file"]), int(location.attrib["line"]) - 1)

    def text(self) -> str:
        return lines_of(self.header)[self.line]

    def comments_above(self) -> list[str]:
        """The comments and blank lines between this declaration and the one before."""
        above = "".join(f"{line}\n" for line in lines_of(self.header)[: self.line])
        above = re.sub(r"(?m)^#if.*\n([^#]*#else\n)?\Z", "", above)
        lines = (line.strip() for line in reversed(above.splitlines()))
        # Pass over this declaration's own first lines, such as `template <class T>`.
        earlier = itertools.dropwhile(re.compile(r"(?!#|.*//).*[^;{}:]$").match, lines)
        found = itertools.takewhile(re.compile("//|$").match, earlier)
        return [line for line in found if "NOLINT" not in line][::-1]


@dataclass(frozen=True, order=True)
class Entry:
    """A class, or any other declaration in a namespace."""

    place: Place
    namespace: str
    code: str
    class_name: str = ""


@cache
def lines_of(header: Path) -> list[str]:
    return header.read_text().splitlines()


def text_of(element: Element, tag: str) -> str:
    child = element.find(tag)
    return "" if child is None else "".join(child.itertext())


def is_detail(name: str) -> bool:
    return "detail" in name.split("::") or name.startswith("ACCRUE_DETAIL_")


def is_public(member: Element) -> bool:
    name = text_of(member, "name")
    if member.get("kind") == "friend":
        return name.startswith("operator")
    if (member.get("kind"), member.get("prot")) == ("variable", "public") and name.endswith("_"):
        return False  # Doxygen takes the members of a private union for public.
    if member.get("kind") == "function" and Place.of(member).text().lstrip().startswith("using "):
        return False  # An inherited constructor, which its own class shows.
    return member.get("prot") != "private" and not is_detail(name)


def template_of(element: Element) -> str:
    """Leaves out the parameters that only constrain, or that only the library sets."""
    parameters = []
    for each in element.findall("templateparamlist/param"):
        parameter = f"{text_of(each, 'type')} {text_of(each, 'declname')}".strip()
        default = text_of(each, "defval")
        if parameter == "class" or "enable_if" in parameter or "typename detail::" in default:
            continue
        parameters.append(f"{parameter} = {default}" if default else parameter)
    return f"template <{', '.join(parameters)}>\n" if parameters else ""


def declaration_of(member: Element) -> str:
    place, kind, name = Place.of(member), member.get("kind"), text_of(member, "name")
    if kind == "define":
        parameters = [text_of(each, "defname") for each in member.findall("param")]
        return f"#define {name}({', '.join(parameters)})"
    if place.text().lstrip().startswith("ACCRUE_"):
        return place.text()
    if kind == "enum":
        lines = lines_of(place.header)[place.line :]
        return "\n".join(lines[: 1 + next(i for i, line in enumerate(lines) if "};" in line)])

    kind_of_value, rest = text_of(member, "type"), text_of(member, "argsstring")
    rest = rest.replace("&=default", "& = default")
    if kind == "typedef":
        code = f"using {name} = {kind_of_value}{rest}"
    else:
        words = [word for word in ("explicit", "static") if member.get(word) == "yes"]
        words += ["friend"] * (kind == "friend")
        words += ["virtual"] * ("virtual " in place.text())
        code = " ".join([*words, kind_of_value, name + rest, text_of(member, "initializer")])
    _, mark, remark = place.text().partition("///<")
    return f"{template_of(member)}{code};  {mark}{remark}"


class Reference:
    def __init__(self, xml: Path) -> None:
        found = (each for file in xml.glob("*.xml") for each in parse(file).iter("compounddef"))
        self.compounds = {each.attrib["id"]: each for each in found}

    def entries(self) -> Iterator[Entry]:
        for compound in self.compounds.values():
            kind, name = compound.get("kind"), text_of(compound, "compoundname")
            if kind not in ("namespace", "file") or is_detail(name):
                continue
            namespace = name if kind == "namespace" else ""
            for member in filter(is_public, compound.iter("memberdef")):
                yield Entry(Place.of(member), namespace, declaration_of(member))
            for each in self.classes_in(compound) if namespace else ():
                class_name = text_of(each, "compoundname")
                yield Entry(Place.of(each), namespace, self.definition_of(each), class_name)

    def classes_in(self, compound: Element) -> list[Element]:
        inner = compound.findall("innerclass[@prot='public']")
        return [self.compounds[each.attrib["refid"]] for each in inner]

    def definition_of(self, compound: Element) -> str:
        members = list(compound.iter("memberdef"))
        bases = []
        for base in compound.findall("basecompoundref"):
            if not is_detail(base.text or ""):
                bases.append(f"public {base.text}")
            elif (hidden := self.compounds.get(base.get("refid", ""))) is not None:
                # Its methods and its own bases are public, though its name is not.
                methods = hidden.findall("*/memberdef[@prot='public'][@kind='function']")
                members += [each for each in methods if text_of(each, "type")]
                bases += [f"public {each.text}" for each in hidden.findall("basecompoundref")]

        parts = [(Place.of(m), m.get("prot"), declaration_of(m)) for m in members if is_public(m)]
        for each in self.classes_in(compound):
            parts.append((Place.of(each), "public", self.definition_of(each)))

        kind, name = compound.get("kind"), text_of(compound, "compoundname").rpartition("::")[2]
        name += " final" * (compound.get("final") == "yes")
        name += f" : {', '.join(bases)}" * bool(bases)
        lines = [f"{template_of(compound)}{kind} {name} {{"]
        access = "public" if kind == "struct" else None
        for place, protection, code in sorted(parts, key=lambda p: (p[1] != "public", p[0])):
            lines += [f"{protection}:"] * (protection != access)
            lines += [*place.comments_above(), code]
            access = protection
        return "\n".join([*lines, "};"])


def code_block(lines: list[str]) -> str:
    command = ["clang-format", f"--assume-filename={ROOT / 'api.h'}"]
    code = "\n".join(lines).replace("///<", "//").replace("///", "//")
    code = subprocess.run(command, input=code, text=True, stdout=subprocess.PIPE, check=True).stdout
    return f"```cpp\n{code.strip()}\n```"


def prose(comments: list[str]) -> str:
    """Indented lines are code. Elsewhere, characters that Markdown would act on are escaped."""
    lines = [re.sub("^/+ ?", "", line) for line in comments]
    markup = re.compile(r"(`[^`]*`)|([<*]|_\b|\b_)")
    return "\n".join(
        re.sub(r"^  (?! )", "    ", line)
        if line.startswith("  ")
        else markup.sub(lambda m: m[1] or "\\" + m[2], line)
        for line in lines
    ).strip()


def sections_of(entries: list[Entry]) -> Iterator[str]:
    """A section for each namespace's functions and constants, and then one for each class."""
    loose: dict[str, list[str]] = {}
    for entry in entries:
        if not entry.class_name:
            loose.setdefault(entry.namespace, []).extend(
                [*entry.place.comments_above(), entry.code]
            )
    for namespace, lines in loose.items():
        yield f"### In `{namespace}`" if namespace else "### Macros"
        yield code_block(lines)
    for entry in entries:
        if entry.class_name:
            yield f"### `{entry.class_name}`"
            yield prose(entry.place.comments_above())
            yield code_block([entry.code])


def run_doxygen(headers: list[Path]) -> Reference:
    with tempfile.TemporaryDirectory() as folder:
        inputs = " ".join(f'"{header}"' for header in headers)
        settings = f"{(TOOLS / 'Doxyfile').read_text()}\nINPUT = {inputs}\n"
        subprocess.run(["doxygen", "-"], input=settings, text=True, cwd=folder, check=True)
        return Reference(Path(folder) / "xml")


def page() -> str:
    names = {
        header: header.relative_to(folder.parent).as_posix()
        for folder in ROOT.glob("*/include/accrue")
        for header in folder.rglob("*.h")
        if "detail" not in header.relative_to(folder).parts
    }
    headers = sorted(names, key=lambda header: ("/compat/" in names[header], names[header]))
    entries = sorted(run_doxygen(headers).entries())

    table, body = ["| header | has |", "|---|---|"], []
    for header in headers:
        if not (own := [entry for entry in entries if entry.place.header == header]):
            continue
        name = names[header]
        about = prose(list(itertools.takewhile(re.compile("//").match, lines_of(header))))
        summary = re.split(r"(?<=\.) ", " ".join(about.split()))[0]
        table.append(f"| [{name}](#{re.sub('[/.]', '', name)}) | {summary} |")
        body += [f"## [{name}](../{header.relative_to(ROOT).as_posix()})", about, *sections_of(own)]
    return "\n\n".join(filter(None, [PREFACE.strip(), "\n".join(table), *body])) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=ROOT / "docs/api.md")
    parser.add_argument("--check", action="store_true", help="fail if the page is stale")
    arguments = parser.parse_args()

    wanted = page()
    if not arguments.check:
        arguments.output.write_text(wanted)
    elif (found := arguments.output.read_text()) != wanted:
        sys.stderr.writelines(difflib.unified_diff(found.splitlines(True), wanted.splitlines(True)))
        print(f"{arguments.output} is stale. Run docs/tools/api.py.", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
