"""The job that turns a script into a take."""

import secrets
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from numbers import Integral, Real

import numpy as np

from voicecloning.contracts import (
    Audio,
    CancelledError,
    Chunk,
    EngineInfo,
    Features,
    InputError,
    Line,
    ModelError,
    Progress,
    Samples,
    Script,
)
from voicecloning.runtime.models import Models
from voicecloning.runtime.scheduler import Priority
from voicecloning.runtime.worker import Job, Wait
from voicecloning.settings import MAX_SEED
from voicecloning.store.reel import Reel
from voicecloning.take import SpokenSentence, Take
from voicecloning.voice import Voice

# A take with this much audio made is a long one, and gives way to short requests.
_LISTENING_SECONDS = 60


def check_options(info: EngineInfo, options: Mapping[str, float | None]) -> dict[str, float]:
    """The options that were given, each known to the engine and within its range."""
    known = {option.name: option for option in info.options}
    checked: dict[str, float] = {}
    for name, value in options.items():
        if value is None:
            continue
        if name not in known:
            raise InputError(
                f"This engine has no option called {name!r}. It has: {', '.join(known) or 'none'}."
            )
        lowest, highest = known[name].minimum, known[name].maximum
        if not (isinstance(value, Real) and lowest <= float(value) <= highest):
            raise InputError(
                f"The {name} must be a number from {lowest:g} to {highest:g}, not {value!r}."
            )
        checked[name] = float(value)
    return checked


def choose_seed(seed: float | None) -> int:
    if seed is None:
        return secrets.randbelow(MAX_SEED + 1)
    whole = isinstance(seed, Integral) or (isinstance(seed, float) and seed.is_integer())
    if not (whole and 0 <= seed <= MAX_SEED):
        raise InputError(f"The seed must be a whole number from 0 to {MAX_SEED}, not {seed!r}.")
    return int(seed)


def sentence_seed(seed: int, index: int) -> int:
    # Adding the index would give neighbouring seeds most of their sentences' noise in common.
    return int(np.random.SeedSequence([seed, index]).generate_state(1)[0])


class Speech:
    """One take in the making, in the version of the voice that it began with."""

    def __init__(
        self,
        models: Models,
        owner: str,
        voice: Voice,
        script: Script,
        options: Mapping[str, float],
        seed: int,
    ) -> None:
        self._models = models
        self._owner = owner
        self._voice = voice
        self._script = script
        self._options = options
        self._seed = seed
        self._features = None if voice.builtin or voice.awaits_fit else voice.features()
        self._reel = Reel(models.engine.info.sample_rate)
        self._finished: list[SpokenSentence] = []
        self.take: Take | None = None
        """The finished sentences, set when the job ends in any way, unless there are none."""

    def run(self, stream: bool) -> Job[Take]:
        """With `stream`, chunks are yielded too, their `line` being the sentence's index."""
        yield from self._models.engine_load.ensure()
        features = self._features or (yield from self._obtain_features())
        try:
            yield from self._speak_script(features, stream)
        finally:
            take = Take(
                audio=self._reel.finish(),
                sentences=tuple(self._finished),
                seed=self._seed,
                effort=None if self._voice.builtin else features.effort,
                complete=len(self._finished) == len(self._script.sentences),
                owner=self._owner,
            )
            self.take = take if take.sentences else None
        return take

    def _speak_script(self, features: Features, stream: bool) -> Job[None]:
        sentences = self._script.sentences
        size = self._models.engine.info.largest_batch
        said, total = 0, sum(len(sentence.spoken) for sentence in sentences)
        for first in range(0, len(sentences), size):
            progress = Progress("Speaking", said / total)
            yield progress
            lines = [
                Line(sentence.spoken, features, self._options, sentence_seed(self._seed, i), i == 0)
                for i, sentence in enumerate(sentences[first : first + size], first)
            ]
            with closing(self._speak_batch(lines, first)) as chunks:
                for chunk in chunks:
                    yield chunk if stream and (chunk.last or len(chunk.samples)) else progress
            said += sum(len(line.text) for line in lines)
            if self._finished[-1].end > _LISTENING_SECONDS:
                yield Priority.BULK
        yield Progress("Speaking", 1.0)

    def _obtain_features(self) -> Job[Features]:
        voice = self._voice
        if voice.builtin:
            return self._models.engine.builtin(voice.name)
        yield Progress("Waiting for the voice's first version")
        yield Wait(lambda: not voice.awaits_fit)
        features = voice.features()
        if features is None:
            error = voice.fit.error if voice.fit else None
            if error is None or isinstance(error, CancelledError):
                raise CancelledError("The clone was stopped before the voice could speak.")
            raise error
        return features

    def _speak_batch(self, lines: Sequence[Line], first: int) -> Generator[Chunk, None, None]:
        parts: list[list[Samples]] = [[] for _ in lines]
        ended: set[int] = set()
        chunks = self._models.engine.speak(lines)
        try:
            for chunk in chunks:
                if not np.isfinite(chunk.samples).all():
                    raise ModelError(
                        "The model made sound that isn't valid. Try --precision fp32, "
                        "or clone the voice again."
                    )
                parts[chunk.line].append(chunk.samples)
                if chunk.last:
                    ended.add(chunk.line)
                # A batch ends in any order, and a stopped take must have no holes.
                while (line := len(self._finished) - first) in ended:
                    self._finish_sentence(np.concatenate(parts[line]))
                yield Chunk(first + chunk.line, chunk.samples, chunk.last)
        finally:
            if isinstance(chunks, Generator):
                chunks.close()
        if len(ended) < len(lines):
            raise ModelError("The model left a sentence unfinished. Try again with another seed.")

    def _finish_sentence(self, samples: Samples) -> None:
        from voicecloning.audio.join import join

        # Join trims and levels each sentence by itself, so it can be given them one at a time.
        audio, _ = join([(Audio(samples, self._models.engine.info.sample_rate), 0.0)])
        sentences, index = self._script.sentences, len(self._finished)
        pause = sentences[index - 1].pause_after if index else 0.0
        times = self._reel.add(pause, audio.samples)
        self._finished.append(
            SpokenSentence(sentences[index].text, sentences[index].spoken, *times)
        )
