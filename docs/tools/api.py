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
from collections.abc import Iterator, Sequence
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
can be chained. `ACCRUE_MODULE(Name)` makes `Name` the holder of `NameImpl`. Some layers, holders
and options are aliases, so include their header instead of declaring them ahead.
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


@dataclass(frozen=True)
class Member:
    place: Place
    protection: str
    code: str  # With its comments.


@cache
def lines_of(header: Path) -> list[str]:
    return header.read_text().splitlines()


def text_of(element: Element, tag: str) -> str:
    child = element.find(tag)
    return "" if child is None else "".join(child.itertext())


def short_name_of(compound: Element) -> str:
    return text_of(compound, "compoundname").rpartition("::")[2]


def is_detail(name: str) -> bool:
    return "detail" in name.split("::") or name.startswith("ACCRUE_DETAIL_")


def split_template(text: str) -> tuple[str, list[str]]:
    """Splits `A<B, C<D, E>>` into `A` and its two arguments."""
    name, _, inside = text.strip().removesuffix(">").partition("<")
    arguments: list[str] = []
    for piece in inside.split(",") if inside else ():
        is_open = arguments and arguments[-1].count("<") > arguments[-1].count(">")
        arguments.append(f"{arguments.pop()},{piece}" if is_open else piece.strip())
    return name, arguments


def substitute(code: str, words: dict[str, str]) -> str:
    return re.sub(r"\w+", lambda word: words.get(word[0], word[0]), code)


def parameters_of(template: Element) -> list[str]:
    found = template.findall("templateparamlist/param")
    return [text_of(each, "declname") or text_of(each, "type").split()[-1] for each in found]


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
        is_hidden = re.search("^class$|^class Detail|enable_if", parameter)
        if is_hidden or "typename detail::" in default:
            continue
        parameters.append(f"{parameter} = {default}" if default else parameter)
    return f"template <{', '.join(parameters)}>\n" if parameters else ""


def declaration_of(member: Element) -> str:
    place, kind, name = Place.of(member), member.get("kind"), text_of(member, "name")
    if kind == "define":
        parameters = [text_of(each, "defname") for each in member.findall("param")]
        return f"#define {name}({', '.join(parameters)})"
    if place.text().lstrip().startswith("ACCRUE_"):
        return place.text().replace("ACCRUE_DETAIL_LAYER", "ACCRUE_MODULE")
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
    """A public class may have a base in `detail`, or be an alias of a class there. Either way it is
    shown with that class's members as its own."""

    def __init__(self, xml: Path) -> None:
        found = (each for file in xml.glob("*.xml") for each in parse(file).iter("compounddef"))
        self.compounds = {each.attrib["id"]: each for each in found}
        self.hidden = {
            short_name_of(each): each
            for each in self.compounds.values()
            if is_detail(text_of(each, "compoundname"))
        }

    def entries(self) -> Iterator[Entry]:
        for compound in self.compounds.values():
            kind, name = compound.get("kind"), text_of(compound, "compoundname")
            if kind not in ("namespace", "file") or is_detail(name):
                continue
            namespace = name if kind == "namespace" else ""
            for member in filter(is_public, compound.iter("memberdef")):
                target, alias = text_of(member, "type"), text_of(member, "name")
                hidden = self.find_hidden(target)
                if member.get("kind") == "typedef" and hidden is not None:
                    code = self.definition_of(hidden, alias, split_template(target)[1])
                    yield Entry(Place.of(member), namespace, code, f"{namespace}::{alias}")
                else:
                    yield Entry(Place.of(member), namespace, declaration_of(member))
            for each in self.classes_in(compound) if namespace else ():
                class_name = text_of(each, "compoundname")
                yield Entry(Place.of(each), namespace, self.definition_of(each), class_name)

    def classes_in(self, compound: Element) -> list[Element]:
        inner = compound.findall("innerclass[@prot='public']")
        return [self.compounds[each.attrib["refid"]] for each in inner]

    def find_hidden(self, type_name: str) -> Element | None:
        """The class in `detail` that this names, if it is defined in a public header."""
        return self.hidden.get(split_template(type_name)[0].rpartition("::")[2])

    def contents_of(
        self, compound: Element, name: str, arguments: Sequence[str]
    ) -> tuple[list[str], list[Member]]:
        """The public bases and the members of `compound<arguments>`, shown as the class `name`."""
        own_name = short_name_of(compound)
        words = dict(zip(parameters_of(compound), arguments, strict=False)) | {own_name: name}

        members = []
        for each in [*filter(is_public, compound.iter("memberdef")), *self.classes_in(compound)]:
            code = declaration_of(each) if each.tag == "memberdef" else self.definition_of(each)
            code = substitute("\n".join([*Place.of(each).comments_above(), code]), words)
            members.append(Member(Place.of(each), each.attrib["prot"], code))

        bases = []
        for base in compound.findall("basecompoundref"):
            text = base.text or ""
            if arguments:  # `name` stands for the template with its arguments.
                text = re.sub(rf"\b{own_name}<[^<>]*>", own_name, text)
            text = substitute(text, words)
            template, given = split_template(text)
            if template.endswith("::Cloneable") and len(given) == 2:
                text = given[1]  # It derives from its second argument.
                template, given = split_template(text)
            if (hidden := self.find_hidden(template)) is not None:
                more_bases, more = self.contents_of(hidden, name, given)
                bases += more_bases
                members += [each for each in more if each.protection == "public"]
            elif not is_detail(template):
                bases.append(text)
        return bases, members

    def definition_of(
        self, compound: Element, alias: str = "", arguments: Sequence[str] = ()
    ) -> str:
        kind, name = compound.get("kind"), alias or short_name_of(compound)
        bases, members = self.contents_of(compound, name, arguments)
        name += " final" * (compound.get("final") == "yes")
        name += f" : public {', public '.join(bases)}" * bool(bases)
        lines = [f"{'' if alias else template_of(compound)}{kind} {name} {{"]
        access = "public" if kind == "struct" else None
        for member in sorted(members, key=lambda each: (each.protection != "public", each.place)):
            lines += [f"{member.protection}:"] * (member.protection != access)
            lines.append(member.code)
            access = member.protection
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
