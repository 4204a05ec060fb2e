"""What was said: the audio, and where each sentence lies in it."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from voicecloning.contracts import Audio, Effort, Script


@dataclass(frozen=True)
class SpokenSentence:
    """`start` and `end` are in seconds. Nothing checks the words, so `verdict` is "unchecked"."""

    text: str
    spoken: str
    start: float
    end: float
    verdict: str = "unchecked"


class Take:
    """The first sentences of a script, as many as there are `pieces`."""

    def __init__(
        self,
        script: Script,
        pieces: Sequence[Audio],
        *,
        owner: str,
        seed: int,
        effort: Effort | None,
    ) -> None:
        self.owner = owner
        self.seed = seed
        self.effort = effort
        """That of the voice's version that spoke, or None for a built-in voice."""
        self.complete = len(pieces) == len(script.sentences)
        self._pieces = list(zip(script.sentences, pieces, strict=False))
        self._joined: tuple[Audio, tuple[SpokenSentence, ...]] | None = None
        self._lock = threading.Lock()

    @property
    def audio(self) -> Audio:
        return self._join()[0]

    @property
    def sentences(self) -> tuple[SpokenSentence, ...]:
        return self._join()[1]

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the audio in the format that the suffix names: wav, mp3, flac, opus or m4a."""
        from voicecloning.audio.encode import write_audio

        path = Path(path).expanduser()
        write_audio(self.audio, path)
        return path

    def _join(self) -> tuple[Audio, tuple[SpokenSentence, ...]]:
        # Left to the first reader: joining a chapter would be a long step for the worker.
        from voicecloning.audio.join import join

        with self._lock:
            if self._joined is None:
                audio, times = join([(piece, s.pause_after) for s, piece in self._pieces])
                sentences = tuple(
                    SpokenSentence(sentence.text, sentence.spoken, start, end)
                    for (sentence, _), (start, end) in zip(self._pieces, times, strict=True)
                )
                self._joined, self._pieces = (audio, sentences), []
            return self._joined
