"""One fit from start to end. A higher effort is the same fit, carried further."""

from collections.abc import Callable, Generator
from typing import TypeVar

import torch

from voicecloning.audio.resample import resample
from voicecloning.contracts import Effort, Features, Progress, Reference, Steps
from voicecloning.engines.kokoro.fit.align import Alignment, align
from voicecloning.engines.kokoro.fit.lesson import make_lesson
from voicecloning.engines.kokoro.fit.listener import Listener, listen
from voicecloning.engines.kokoro.fit.pitch import track_pitch
from voicecloning.engines.kokoro.fit.steps import Work
from voicecloning.engines.kokoro.fit.trainer import Trainer
from voicecloning.engines.kokoro.model import Model
from voicecloning.engines.kokoro.phonemes import ACCENTS
from voicecloning.engines.kokoro.source import FRAME_SAMPLES, SAMPLE_RATE
from voicecloning.text.spoken import spoken_form

STEPS: dict[Effort, int] = {"quick": 60, "standard": 400, "best": 1600}
"""Counted in steps, not seconds, so that a slow or busy machine makes the same voice."""

_VERSIONS_AT = {130, 240, 600, 850, 1200, *STEPS.values()}
_HIGHEST_HZ = 11_000.0
# What the stages before the first step cost, in steps, for the progress bar.
_PREPARATION_STEPS = 30

T = TypeVar("T")


def fit_voice(
    model: Model, open_listener: Callable[[], Listener], reference: Reference, effort: Effort
) -> Generator[Progress | Features, None, Features]:
    total = _PREPARATION_STEPS + STEPS[effort]
    preparation = _prepare(model, open_listener, reference)
    trainer = yield from _reported(preparation, "Matching the words", 0, _PREPARATION_STEPS / total)
    while True:
        trainer.step()
        done = (_PREPARATION_STEPS + trainer.steps) / total
        yield Progress("Learning the voice", done)
        if trainer.steps in _VERSIONS_AT or trainer.steps == STEPS[effort]:
            voice = yield from _reported(trainer.voice(), "Learning the voice", done, done)
            reached = [name for name, steps in STEPS.items() if steps <= trainer.steps][-1]
            features = voice.to_features(reached, trainer.steps)
            if trainer.steps == STEPS[effort]:
                return features
            yield features


def _prepare(
    model: Model, open_listener: Callable[[], Listener], reference: Reference
) -> Work[Trainer]:
    samples = resample(reference.audio, SAMPLE_RATE).samples
    frames = len(samples) // FRAME_SAMPLES
    samples = samples[: frames * FRAME_SAMPLES]
    wave = torch.tensor(samples, device=model.network.device)
    pitch = torch.tensor(track_pitch(samples), device=model.network.device)
    usual_hz = float(pitch[pitch > 0].median()) if pitch.any() else SAMPLE_RATE
    yield
    listener = open_listener()
    yield
    heard = yield from listen(listener, wave)
    transcript = spoken_form(reference.transcript)
    alignments: list[Alignment] = []
    for accent in ACCENTS:
        stock = min(
            (stock for stock in model.stock.values() if stock.accent == accent),
            key=lambda stock: max(stock.pitch_hz / usual_hz, usual_hz / stock.pitch_hz),
        )
        alignments.append((yield from align(model, stock, transcript, heard, frames)))
    alignment = min(alignments, key=lambda alignment: alignment.mismatch)
    lesson = make_lesson(model, alignment, wave, pitch)
    yield
    trainer = Trainer(model, alignment, lesson, min(reference.bandwidth_hz * 0.98, _HIGHEST_HZ))
    yield from trainer.excite()
    return trainer


def _reported(work: Work[T], stage: str, start: float, end: float) -> Steps[T]:
    """Progress for work whose number of steps isn't known: it nears `end` and never passes it."""
    fraction = start
    while True:
        try:
            next(work)
        except StopIteration as finished:
            return finished.value
        fraction += (end - fraction) * 0.07
        yield Progress(stage, fraction)
