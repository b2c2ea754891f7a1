"""Puts the fake devices in place of CUDA, and records what they find."""

import functools
import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any, NoReturn

import torch

from . import _activation, _cuda, _distributed, _journal, _operators, _races, _unsupported
from ._imports import when_imported

DEVICES = 4


class Checker:
    """The C++ part calls the methods whose names start with `on_`, from any thread."""

    def __init__(self, native: ModuleType) -> None:
        self._native = native
        self._describer = _races.Describer(native)
        self._seen: set[object] = set()
        self._backward_frame: FrameType | None = None

        self._devices = min(_cuda.count_visible_devices() or DEVICES, native.MOST_DEVICES)
        native.install(self._devices, self)
        _cuda.install(native, self._devices)
        _operators.install()
        _distributed.install()
        _unsupported.install(native, self.on_unsupported)
        self._watch_backward()
        self._watch_host_reads()
        # torch.compile must not trace the checker, when a compiled function calls into it.
        when_imported("torch._dynamo.trace_rules", lambda rules: rules.add(__package__))

    def start_afresh(self) -> None:
        """Lets all work finish, and reports a race anew if it comes up again."""
        for device in range(self._devices):
            self._native.synchronize(device)
        self._seen.clear()

    def on_first_use(self) -> None:
        _journal.write(event="use")

    def on_unsupported(self, feature: str) -> NoReturn:
        place = _races.place_in(_races.frames_from(sys._getframe()))
        _activation.stop(f"cannot check {feature}" + (f", used at {place}" if place else ""))

    def on_race(self, earlier: Any, later: Any, made: Any, is_reuse: bool, tensor: Any) -> None:
        race = _races.RawRace(earlier, later, made, is_reuse, tensor)
        places = self._describer.places_of(race)
        if places not in self._seen:
            self._seen.add(places)
            scopes = _races.scopes_of(sys._getframe(), self._backward_frame)
            _journal.write(event="race", race=self._describer.describe(race, scopes))

    def _watch_backward(self) -> None:
        """The engine's threads start out on the default streams. If the caller is on those too, it
        can do their work, which spares a second team of OpenMP threads. Otherwise they run, and
        have to be told of the code that called them."""
        run, native = torch.autograd._engine_run_backward, self._native

        @functools.wraps(run)
        def run_backward(*args: Any, **kwargs: Any) -> Any:
            if torch._C._current_graph_task_id() != -1:  # It is part of another.
                return run(*args, **kwargs)
            if not any(map(native.get_stream, range(self._devices))):
                with torch.autograd.set_multithreading_enabled(False):
                    return run(*args, **kwargs)
            self._backward_frame = sys._getframe(1)
            native.set_backward_caller(native.current_stack())
            try:
                return run(*args, **kwargs)
            finally:
                self._backward_frame = None
                native.set_backward_caller(0)

        torch.autograd._engine_run_backward = run_backward

    def _watch_host_reads(self) -> None:
        """These read a tensor without calling an operator. torch.save calls the last."""

        def watched(name: str) -> Callable[..., Any]:
            method = getattr(torch.Tensor, name)

            @functools.wraps(method)
            def read(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
                self._native.note_host_read(name, tensor)
                return method(tensor, *args, **kwargs)

            return read

        for name in ("numpy", "tolist", "apply_", "__reduce_ex__"):
            setattr(torch.Tensor, name, watched(name))
