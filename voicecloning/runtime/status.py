"""A job's progress as people see it, with the time left."""

from collections import deque
from dataclasses import dataclass

from voicecloning.contracts import Progress

_SAMPLE_SECONDS = 0.5
_SAMPLES = 40


@dataclass(frozen=True)
class Status:
    """`fraction` and `seconds_left` are of this stage, and None where they can't be known."""

    stage: str
    fraction: float | None = None
    seconds_left: float | None = None


QUEUED = Status("Waiting")


class Estimator:
    """Extrapolates from the recent pace, which changes as other jobs come and go."""

    def __init__(self) -> None:
        self._stage = ""
        self._samples: deque[tuple[float, float]] = deque(maxlen=_SAMPLES)

    def status(self, progress: Progress, now: float) -> Status:
        if progress.fraction is None:
            return Status(progress.stage)
        fraction = min(max(progress.fraction, 0.0), 1.0)
        samples = self._samples
        if progress.stage != self._stage or (samples and fraction < samples[-1][1]):
            self._stage = progress.stage
            samples.clear()
        # Only an advance is a sample, so that the pace outlives a long step or a stall.
        if not samples or (now - samples[-1][0] >= _SAMPLE_SECONDS and fraction > samples[-1][1]):
            samples.append((now, fraction))
        if len(samples) < 2:
            return Status(progress.stage, fraction)
        (start, done_at_start), (end, done_at_end) = samples[0], samples[-1]
        pace = (end - start) / (done_at_end - done_at_start)
        return Status(progress.stage, fraction, (1 - fraction) * pace)
