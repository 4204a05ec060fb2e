"""Turn several channels into one without losing the speech."""

import numpy as np

from voicecloning.audio.dsp import TINY
from voicecloning.contracts import Samples

# Channels less alike than this hold different sounds, or one sound with a delay between two
# microphones, which would turn hollow if they were added.
ALIKE = 0.97


def to_mono(blocks: list[Samples], rate: int) -> Samples:
    """Take the channel with the most speech, averaged with those that carry the same sound.

    Each block has a row per instant and a column per channel.
    """
    channels = blocks[0].shape[1]
    weights = np.ones(1, dtype=np.float32) if channels == 1 else _weights(blocks, rate)
    return np.concatenate([block @ weights for block in blocks])


def _weights(blocks: list[Samples], rate: int) -> Samples:
    channels = blocks[0].shape[1]
    size = rate // 20
    covariance = np.zeros((channels, channels))
    powers = []
    for block in blocks:
        rows = block[: len(block) // size * size].T.reshape(channels, -1, size).copy()
        if rows.size:
            # Differencing weights the comparison towards the highs, where a delay shows.
            changes = np.diff(rows).reshape(channels, -1)
            covariance += changes @ changes.T
            powers.append(rows.var(axis=2))
    if not powers:
        return np.full(channels, 1 / channels, dtype=np.float32)
    # Speech rises far above its own pauses. Hum and hiss don't, however loud they are.
    power = np.concatenate(powers, axis=1)
    rise = np.maximum(power - 3 * np.percentile(power, 10, axis=1, keepdims=True), 0).sum(axis=1)
    best = int(np.argmax(rise if rise.any() else power.sum(axis=1)))
    spread = np.sqrt(covariance.diagonal())
    likeness = covariance[best] / (spread * spread[best] + TINY)
    weights = np.sign(likeness) * (np.abs(likeness) >= ALIKE)
    weights[best] = 1
    # The first channel in use keeps its polarity.
    weights *= weights[np.flatnonzero(weights)[0]]
    return (weights / np.abs(weights).sum()).astype(np.float32)
