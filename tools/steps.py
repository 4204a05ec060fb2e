"""Runs the engine's stepwise work to its end, for scripts that have no worker."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")


def finished(work: Generator[object, None, T]) -> T:
    while True:
        try:
            next(work)
        except StopIteration as stop:
            return stop.value
