"""Change a sound's sample rate."""

import numpy as np
import soxr

from voicecloning.contracts import Audio


def resample(audio: Audio, rate: int) -> Audio:
    if audio.rate == rate:
        return audio
    samples = np.ascontiguousarray(audio.samples, dtype=np.float32)
    return Audio(soxr.resample(samples, audio.rate, rate), rate)
