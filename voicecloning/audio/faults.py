"""Measure what is wrong with a stretch of speech: clipping, noise and a narrow band."""

import numpy as np

from voicecloning.audio.dsp import TINY, frames, moving_mean, power_ratio, power_spectra
from voicecloning.audio.level import speech_power
from voicecloning.audio.noise import estimate_noise, find_hum
from voicecloning.contracts import Audio, Samples

TELEPHONE_HZ = 4600
NOISY_SNR_DB = 24.0
AUDIBLE_HUM_DB = -27.0


def clip_ratio(samples: Samples) -> float:
    worst = 0.0
    for side in (samples - np.median(samples), np.median(samples) - samples):
        top = np.quantile(side, 0.999)
        at_top = np.count_nonzero(side > 0.92 * top)
        below = np.count_nonzero(side > 0.76 * top) - at_top
        worst = max(worst, at_top / (below + 1))
    return worst


def is_clipped(samples: Samples) -> bool:
    return clip_ratio(samples) > 2


def steady_noise(audio: Audio) -> str | None:
    """The word for the noise behind the speech, or None if it is too faint to matter."""
    hum = sum(line.power for line in find_hum(audio))
    if hum > speech_power(audio.samples, audio.rate) * power_ratio(AUDIBLE_HUM_DB):
        return "hum"
    return "hiss" if estimate_noise(audio).snr_db < NOISY_SNR_DB else None


def bandwidth(audio: Audio) -> float:
    """The frequency at which the sound ends, whatever rate it was stored at since."""
    size = audio.rate // 50
    hertz_per_bin = audio.rate / size
    spectrum = power_spectra(frames(audio.samples, size, size // 2)).mean(axis=0)
    levels = 10 * np.log10(moving_mean(spectrum, 3) + TINY)
    middle = np.median(levels[round(500 / hertz_per_bin) : round(3000 / hertz_per_bin)])
    # The most that is left from each bin up.
    remaining = np.maximum.accumulate(levels[::-1])[::-1]
    end = int(np.count_nonzero(remaining > middle - 45))
    # A filter's cliff marks the end too, even where faint noise has since filled in above it.
    span = round(600 / hertz_per_bin)
    for index in range(round(2500 / hertz_per_bin), min(end, len(levels) - span)):
        before = np.median(levels[index - span : index])
        if remaining[index + span] < before - 22:
            end = min(end, int(np.count_nonzero(remaining > before - 12)))
            break
    return min(end * hertz_per_bin, audio.rate / 2)
