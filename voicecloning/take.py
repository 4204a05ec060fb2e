"""What was said: the audio, and where each sentence lies in it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from voicecloning.contracts import Audio, Effort
from voicecloning.settings import expand_path


@dataclass(frozen=True)
class SpokenSentence:
    """`start` and `end` are in seconds. Nothing checks the words, so `verdict` is "unchecked"."""

    text: str
    spoken: str
    start: float
    end: float
    verdict: str = "unchecked"


@dataclass(frozen=True, eq=False)
class Take:
    audio: Audio = field(repr=False)
    sentences: tuple[SpokenSentence, ...]
    seed: int
    effort: Effort | None
    """That of the voice's version that spoke, or None for a built-in voice."""
    complete: bool
    """False if it was stopped, and has only the script's first sentences."""
    owner: str

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the audio in the format that the suffix names: wav, mp3, flac, opus or m4a."""
        from voicecloning.audio.encode import write_audio

        path = expand_path(path)
        write_audio(self.audio, path)
        return path
