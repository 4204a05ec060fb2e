"""Turns each effort's time into a number of steps for this machine."""

import json
from contextlib import suppress
from pathlib import Path

from voicecloning.contracts import Effort

TIMED_STEPS = 16

# For each effort: the seconds that it may take, and the fewest and the most steps.
_EFFORTS: dict[Effort, tuple[int, int, int]] = {
    "quick": (30, 24, 150),
    "standard": (112, 80, 800),
    "best": (590, 300, 1600),
}
_START_UP_SECONDS = 5
# Transcribing, aligning and making a version slow down with the machine, so they count as steps.
_FIXED_STEPS = 15
_STEPS_PER_RECORDED_SECOND = 2.2
_VERSION_GROWTH = 1.6
_VERSIONS_SHARE = 0.05

_FORMAT = 1
_SAME_PACE_WITHIN = 1.25


def plan_steps(step_seconds: float, recording_seconds: float) -> dict[Effort, int]:
    overhead = _FIXED_STEPS + _STEPS_PER_RECORDED_SECOND * recording_seconds
    plan = {}
    for effort, (seconds, fewest, most) in _EFFORTS.items():
        steps = ((seconds - _START_UP_SECONDS) / step_seconds - overhead) * (1 - _VERSIONS_SHARE)
        plan[effort] = min(max(int(steps), fewest), most)
    return plan


def version_steps(plan: dict[Effort, int]) -> set[int]:
    """When to make a version: at each effort, and between them as the steps mount up."""
    versions, steps = set(plan.values()), 0.0
    for end in plan.values():
        while steps and (steps := steps * _VERSION_GROWTH) < end / _VERSION_GROWTH**0.5:
            versions.add(int(steps))
        steps = end
    return versions


def steady_pace(measured: float, memory: Path) -> float:
    """The pace in `memory`, unless the machine has clearly changed.

    So the jitter of a timing doesn't make one recording give two different voices.
    """
    with suppress(OSError, ValueError, KeyError, TypeError, ZeroDivisionError):
        known = json.loads(memory.read_bytes())
        pace = float(known["step_seconds"])
        is_same = max(pace / measured, measured / pace) < _SAME_PACE_WITHIN
        if known["format"] == _FORMAT and pace > 0 and is_same:
            return pace
    with suppress(OSError):
        memory.write_text(json.dumps({"format": _FORMAT, "step_seconds": measured}))
    return measured
