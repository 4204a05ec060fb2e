"""A run of phonemes as a prosody style would say it, before any sound is made."""

from dataclasses import dataclass

import torch
from torch import Tensor

from voicecloning.engines.kokoro.network import Score
from voicecloning.engines.kokoro.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Reading:
    predictor: Predictor
    tokens: Tensor
    style: Tensor
    manner: Tensor
    sounds: Tensor
    lengths: Tensor
    """Each token's length in whole frames."""

    def score(self, lengths: Tensor | None = None) -> Score:
        """With the predicted pitch and energy, at these lengths or else at its own."""
        lengths = self.lengths if lengths is None else lengths
        pitch, energy = self.predictor.curves(self.manner, lengths, self.style)
        return Score(self.sounds.repeat_interleave(lengths, dim=0), pitch, energy)


def whole_frames(lengths: Tensor, stretch: float = 1.0) -> Tensor:
    """Stretched lengths in whole frames.

    Most phonemes last one or two frames, so rounding each would swallow a small change of pace.
    The ends are rounded instead, and then moved as little as gives every phoneme a frame.
    """
    ends = (lengths.round().clamp(min=1).cpu() * stretch).cumsum(0).round().long()
    counts = torch.arange(1, len(ends) + 1)
    ends = (ends - counts).clamp(min=0).cummax(0).values + counts
    return ends.diff(prepend=ends.new_zeros(1)).to(lengths.device)
