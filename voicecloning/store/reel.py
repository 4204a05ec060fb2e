"""Gathers a take's sentences in a temporary file, so that memory doesn't grow with the text."""

import mmap
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from voicecloning.contracts import Audio, Samples
from voicecloning.store import disk

# A mapping holds a file descriptor, and a program may keep thousands of short takes.
_LARGEST_COPY = 32 * 2**20


class Reel:
    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._length = 0
        self._file: IO[bytes] | None = None

    def add(self, pause: float, samples: Samples) -> tuple[float, float]:
        """Append a silence and then the samples, and say when those start and end."""
        silence = np.zeros(round(pause * self._rate), np.float32)
        with disk.explaining(Path(tempfile.tempdir or "the temporary folder")):
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (`finish` closes it)
            self._file.write(np.concatenate([silence, samples], dtype=np.float32).data)
            self._file.flush()
        start = self._length + len(silence)
        self._length = start + len(samples)
        return start / self._rate, self._length / self._rate

    def finish(self) -> Audio:
        """All that was added whole. A long take stays on the disk, mapped into memory."""
        samples = np.zeros(0, np.float32)
        if self._file is not None:
            if size := self._length * samples.itemsize:
                mapping = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_COPY)
                samples = np.frombuffer(mapping, np.float32)
            # On a full disk, closing tries the failed write again.
            with suppress(OSError):
                self._file.close()
        return Audio(samples.copy() if samples.nbytes <= _LARGEST_COPY else samples, self._rate)
