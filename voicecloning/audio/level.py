"""Measure how loud speech is, and keep its peaks under full scale."""

import numpy as np

from voicecloning.audio.dsp import frames, moving_mean, power_ratio, sliding
from voicecloning.contracts import Samples

# A decibel under full scale leaves room for a lossy codec's overshoot.
CEILING = 0.89


def speech_power(samples: Samples, rate: int) -> float:
    """The mean square while someone speaks, which pauses don't lower nor a knock raise."""
    size = max(1, rate // 50)
    powers = frames(samples, size, size).var(axis=1)
    # The loudest tenth of a second is set aside, as it may be a knock or a pop.
    loud = np.sort(powers)[-min(6, 1 + len(powers) // 8)]
    speaking = powers[powers >= loud * power_ratio(-30)]
    return float(np.minimum(speaking, 2 * loud).mean())


def peak(samples: Samples) -> float:
    return float(max(samples.max(initial=0), -samples.min(initial=0)))


def limited(samples: Samples, rate: int) -> Samples:
    """Turn the sound down smoothly around each peak over the ceiling, and nowhere else."""
    if peak(samples) <= CEILING:
        return samples
    step = max(1, rate // 1000)
    peaks = np.maximum.reduceat(np.abs(samples), np.arange(0, len(samples), step))
    allowed = CEILING / np.maximum(peaks, CEILING)
    # The minimum reaches further than the mean, so smoothing never lets a peak through.
    gains = moving_mean(sliding(allowed, 15).min(axis=-1), 11)
    curve = np.interp(np.arange(len(samples)), (np.arange(len(gains)) + 0.5) * step, gains)
    return (samples * curve).astype(np.float32)
