"""One fit from start to end. A higher effort is the same fit, carried further."""

import math
import time
from collections.abc import Callable, Generator
from pathlib import Path
from statistics import quantiles
from typing import TypeVar

from voicecloning.contracts import Effort, Features, ModelError, Progress, Reference, Steps
from voicecloning.engines.kokoro.fit.budget import (
    TIMED_STEPS,
    plan_steps,
    steady_pace,
    version_steps,
)
from voicecloning.engines.kokoro.fit.lesson import make_lesson
from voicecloning.engines.kokoro.fit.listener import Listener
from voicecloning.engines.kokoro.fit.steps import Work
from voicecloning.engines.kokoro.fit.trainer import Trainer, make_trainer
from voicecloning.engines.kokoro.model import Model
from voicecloning.engines.kokoro.stored import to_features

_MATCHING = "Matching the words"
_LEARNING = "Learning the voice"

T = TypeVar("T")


def fit_voice(
    model: Model,
    open_listener: Callable[[], Listener],
    reference: Reference,
    effort: Effort,
    pace_memory: Path,
) -> Generator[Progress | Features, None, Features]:
    lesson = yield from _reported(make_lesson(model, open_listener, reference), _MATCHING, 0, 0.7)
    trainer = yield from _reported(make_trainer(model, lesson), _MATCHING, 0.7, 1)
    seconds = []
    while trainer.steps < TIMED_STEPS:
        seconds.append(_timed_step(trainer))
        guess = plan_steps(min(seconds), reference.audio.seconds)
        yield Progress(_LEARNING, trainer.steps / guess[effort])
    # Many of the first steps are slowed by making kernels, so the lower quartile is the true pace.
    pace = steady_pace(quantiles(seconds)[0], pace_memory)
    plan = plan_steps(pace, reference.audio.seconds)
    versions, last = version_steps(plan), plan[effort]
    best, least_error = None, math.inf
    while True:
        trainer.step()
        done = trainer.steps / last
        yield Progress(_LEARNING, done)
        if trainer.steps not in versions:
            continue
        voice, error = yield from _reported(trainer.voice(), _LEARNING, done, done)
        if error < least_error:
            best, least_error = voice, error
        if best is None:
            raise ModelError(
                "The fit broke down on this recording. Try --precision fp32, or another recording."
            )
        reached = [name for name, steps in plan.items() if steps <= trainer.steps][-1]
        features = to_features(best, reached, trainer.steps)
        if trainer.steps == last:
            return features
        yield features


def _timed_step(trainer: Trainer) -> float:
    start = time.perf_counter()
    trainer.step()
    return time.perf_counter() - start


def _reported(work: Work[T], stage: str, start: float, end: float) -> Steps[T]:
    """Progress for work whose number of steps isn't known: it nears `end` and never passes it."""
    fraction = start
    while True:
        try:
            next(work)
        except StopIteration as finished:
            return finished.value
        fraction += (end - fraction) * 0.12
        yield Progress(stage, fraction)
