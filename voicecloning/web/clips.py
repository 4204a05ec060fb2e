"""Sound on its way to the browser."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from voicecloning.audio.encode import write_audio
from voicecloning.contracts import Audio, CancelledError
from voicecloning.runtime.handle import Handle
from voicecloning.store.names import file_stem
from voicecloning.take import Take
from voicecloning.voice import Voice
from voicecloning.web.files import Scratch

_BARS = 72


@dataclass(frozen=True)
class Clip:
    """A playable file. `peaks`, from 0 to 1, draw it without the browser decoding all of it."""

    path: Path
    seconds: float
    peaks: tuple[float, ...]

    @classmethod
    def write(cls, audio: Audio, path: Path, *, synthetic: bool) -> Self:
        write_audio(audio, path, synthetic=synthetic)
        peaks = [float(np.abs(bar).max(initial=0)) for bar in np.array_split(audio.samples, _BARS)]
        highest = max(peaks) or 1.0
        return cls(path, audio.seconds, tuple(peak / highest for peak in peaks))


@dataclass(frozen=True)
class Result:
    take: Take
    clip: Clip
    voice_name: str

    def encoded(self, suffix: str) -> Path:
        """The take in another format, made once and kept beside the clip."""
        path = self.clip.path.with_suffix(f".{suffix}")
        return path if path.exists() else self.take.save(path)


class Playback:
    """One player's speech: the job under way, and the last result, which stays until replaced."""

    def __init__(self, scratch: Scratch) -> None:
        self.result: Result | None = None
        self._scratch = scratch
        self._pending: tuple[Handle[Take], Voice] | None = None

    @property
    def job(self) -> Handle[Take] | None:
        pending = self._pending
        return pending[0] if pending else None

    @property
    def ended(self) -> bool:
        """Whether there is something to collect."""
        job = self.job
        return job is not None and job.done

    def start(self, job: Handle[Take], voice: Voice) -> None:
        self.stop()
        self._pending = job, voice

    def stop(self) -> None:
        if job := self.job:
            job.cancel()

    def collect(self) -> None:
        """Take what an ended job made, even if that is only a part, then raise its error."""
        pending = self._pending
        if pending is None or not pending[0].done:
            return
        job, voice = pending
        self._pending = None
        if take := job.partial if job.error else job.result():
            name = file_stem(f"{voice.name} {take.sentences[0].text}").rstrip("-")
            clip = Clip.write(take.audio, self._scratch.new(f"{name}.wav"), synthetic=True)
            self.clear()
            self.result = Result(take, clip, voice.name)
        if job.error and not (isinstance(job.error, CancelledError) and job.cancel_requested):
            raise job.error

    def clear(self) -> None:
        if self.result:
            self._scratch.discard(self.result.clip.path)
        self.result = None
