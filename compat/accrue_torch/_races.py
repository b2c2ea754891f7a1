"""Describes a race in the program's own terms: its lines, its variables, and the call it lacks."""

import contextlib
import functools
import inspect
import linecache
import os
import sysconfig
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

import torch

from . import _cuda
from ._report import Place, Race, short

Lane = tuple[int, int]  # A device's index and a stream's id.
HOST = (-1, 0)
Frames = list[tuple[CodeType, int]]  # Innermost first.
Access = dict[str, Any]
Scopes = list[dict[str, Any]]

_OURS = os.path.dirname(os.path.abspath(__file__)) + os.sep
_TORCH = os.path.dirname(torch.__file__) + os.sep
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


class RawRace(NamedTuple):
    """As the C++ part gives it. An origin is (operator, node, stack, caller's, forward's)."""

    earlier: tuple[Any, Lane, bool]  # The origin, the stream, and whether it writes.
    later: tuple[Any, Lane, bool]
    made: tuple[Any, Lane, int]  # The same for the allocation, with its size.
    is_reuse: bool
    tensor: tuple[torch.dtype, list[int], str, int, int]  # Last, its storage and its offset there.


def _is_users(code: CodeType) -> bool:
    file = code.co_filename
    if file.startswith((_OURS, _TORCH, "<frozen", "<eval_with_key>")) or file.endswith(
        "typing_extensions.py"
    ):
        return False
    return not file.startswith(_STANDARD_LIBRARY) or "-packages" + os.sep in file


def _is_worth_showing(code: CodeType) -> bool:
    """torch.distributed handles streams itself."""
    return _is_users(code) or code.co_filename.startswith(_TORCH + "distributed")


def _place(code: CodeType, line: int) -> Place:
    text = linecache.getline(code.co_filename, line).strip()
    return {"file": code.co_filename, "line": line, "function": code.co_name, "code": text}


def _headline(frames: Frames) -> Place | None:
    """The innermost line that is not PyTorch's, or else the innermost."""
    chosen = [each for each in frames if _is_users(each[0])] or frames
    return _place(*chosen[0]) if chosen else None


def _walk(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def frames_from(frame: FrameType) -> Frames:
    return [(each.f_code, each.f_lineno) for each in _walk(frame) if _is_users(each.f_code)]


def place_in(frames: Frames) -> str:
    return short(_headline(frames)) if frames else ""


def _locals_of(frame: FrameType) -> dict[str, Any]:
    code, live = frame.f_code, frame.f_locals
    variables = dict(live)
    # Before Python 3.13, a function's frame keeps that copy, which would keep its tensors alive.
    if type(live) is dict and code.co_flags & inspect.CO_OPTIMIZED:
        for name in code.co_varnames + code.co_cellvars + code.co_freevars:
            live.pop(name, None)
    return variables


def scopes_of(*innermost: FrameType | None) -> Scopes:
    frames = [each for start in innermost for each in _walk(start) if _is_users(each.f_code)]
    return [*map(_locals_of, frames), *(each.f_globals for each in frames[:1] + frames[-1:])]


def _members(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if name == "self":
        yield from ((f"self.{key}", each) for key, each in vars(value).items())
    if type(value) in (list, tuple):
        yield from ((f"{name}[{i}]", each) for i, each in enumerate(value[:64]))
    elif issubclass(type(value), torch.nn.Module):
        yield from torch.nn.Module.named_parameters(value, name)
        yield from torch.nn.Module.named_buffers(value, name)


def _variables(scopes: Scopes) -> Iterator[tuple[str, Any]]:
    """Variables, and then what is one step from them."""
    every = [(name, value) for scope in scopes for name, value in list(scope.items())]
    # pytest keeps the parts of an assertion under names such as @py_assert1.
    direct = [(name, value) for name, value in every if str(name).isidentifier()]
    yield from direct
    for name, value in direct:
        with contextlib.suppress(Exception):  # It may be half made, or changing.
            yield from list(_members(name, value))


def _tensors(scopes: Scopes) -> Iterator[tuple[str, torch.Tensor]]:
    for name, value in _variables(scopes):
        if type(value) in (torch.Tensor, torch.nn.Parameter):
            yield name, value
            if value.is_leaf and value.grad is not None:
                yield f"{name}.grad", value.grad


def _name_tensor(race: RawRace, scopes: Scopes) -> str | None:
    _, shape, _, storage, offset = race.tensor
    whole = None
    with torch._C.DisableTorchFunction():
        for name, each in _tensors(scopes) if storage else ():
            with contextlib.suppress(Exception):  # Many kinds of tensor have no storage to show.
                if each.untyped_storage().data_ptr() != storage:
                    continue
                if list(each.shape) == shape and each.storage_offset() == offset:
                    return name
                whole = whole or f"{name}[...]"
    return whole


class Describer:
    def __init__(self, native: ModuleType) -> None:
        self._native = native
        self._key_of = functools.cache(self._key_of_stacks)

    def places_of(self, race: RawRace) -> object:
        """Equal for races between the same two lines, and the same forward lines."""
        return frozenset(
            (self._key_of(stack, caller), self._key_of(forward))
            for (_, _, stack, caller, forward), _, _ in (race.earlier, race.later)
        )

    def describe(self, race: RawRace, scopes: Scopes) -> Race:
        first, second = self._access(race.earlier, scopes), self._access(race.later, scopes)
        origin, home, size = race.made
        made = _headline(self._frames(*origin[2:4])) if origin else None
        dtype, shape, device, _, _ = race.tensor
        return {
            "kind": "early reuse" if race.is_reuse else "missing wait",
            "tensor": {
                "name": _name_tensor(race, scopes),
                "dtype": str(dtype).removeprefix("torch."),
                "shape": shape,
                "device": device,
            },
            "memory": {"bytes": size, "pinned": home == HOST, "allocated": made},
            "first": first,
            "second": second,
            "fix": self._fix(race, scopes, first, second),
        }

    def _frames(self, *stacks: int) -> Frames:
        frames = [each for stack in stacks for each in self._native.frames(stack)]
        return [each for each in frames if not each[0].co_filename.startswith(_OURS)]

    def _key_of_stacks(self, *stacks: int) -> object:
        place = _headline(self._frames(*stacks))
        return place and (place["file"], place["line"])

    def _access(self, use: tuple[Any, Lane, bool], scopes: Scopes) -> Access:
        (op, node, stack, caller, forward), lane, writes = use
        frames = self._frames(stack, caller)
        place = _headline(frames)
        return {
            "operator": op,
            "access": "write" if writes else "read",
            "stream": self._describe_stream(lane, scopes),
            "place": place,
            "node": node.removeprefix("torch::autograd::") or None,
            "forward": _headline(self._frames(forward)),
            "stack": [_place(*each) for each in frames if _is_worth_showing(each[0])],
        }

    def _describe_stream(self, lane: Lane, scopes: Scopes) -> str:
        device, stream = lane
        if lane == HOST:
            return "the host"
        if stream == 0:
            return f"the default stream of cuda:{device}"
        if stream >= self._native.FIRST_GROUP_STREAM:
            return f"the process group's stream of cuda:{device}"
        if name := _stream_variable(lane, scopes):
            return f"stream `{name}` of cuda:{device}"
        text = f"stream {stream} of cuda:{device}"
        made = _cuda.stream_origins.get(lane)
        return f"{text}, made at {place_in(self._frames(made))}" if made else text

    def _fix(self, race: RawRace, scopes: Scopes, first: Access, second: Access) -> str:
        busy, waiter, home = race.earlier[1], race.later[1], race.made[1]
        other, stream = self._expression(busy, scopes), self._expression(waiter, scopes)
        # A wait before the second's line would come too early if that line led to the first.
        is_nested = second["place"] in first["stack"] and second["place"] != first["place"]
        when = f"after {short(first['place'])}" if is_nested else f"before {short(second['place'])}"

        if waiter == HOST:
            return f"call {other}.synchronize() {when}"
        if race.is_reuse and busy != home:
            is_engines = first["forward"] and first["place"] == second["place"]
            user = short(first["forward" if is_engines else "place"])
            return f"call record_stream({other}) on the tensor that {user} uses, before it is freed"
        if busy[1] >= self._native.FIRST_GROUP_STREAM:
            return f"call wait() on the collective's Work, with {stream} current, {when}"
        if waiter[1] >= self._native.FIRST_GROUP_STREAM:
            stream = "torch.cuda.current_stream()"
        if race.is_reuse:
            when = f"once the tensor has been allocated, before {short(second['place'])}"
        return f"call {stream}.wait_stream({other}) {when}"

    def _expression(self, lane: Lane, scopes: Scopes) -> str:
        """Python for a stream, or else words in angle brackets."""
        device, stream = lane
        if name := _stream_variable(lane, scopes):
            return name
        if stream == 0:
            return f"torch.cuda.default_stream({device or ''})"
        return f"<{self._describe_stream(lane, scopes)}>"


def _stream_variable(lane: Lane, scopes: Scopes) -> str | None:
    for name, value in _variables(scopes):
        if issubclass(type(value), torch.Stream) and (value.device_index, value.stream_id) == lane:
            return name
    return None
