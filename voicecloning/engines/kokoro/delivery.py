"""How a voice delivers a text: its prosody style, pace, pitch range and dynamics."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

STYLE_LENGTHS = (1, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 510)
"""Kokoro's styles depend on the number of phonemes. Those between these are interpolated."""

VOICED_SHARE = 0.6
"""Below this share of the usual pitch, the predicted curve is on its way to being unvoiced."""


@dataclass(frozen=True, eq=False)
class Delivery:
    styles: Tensor
    stretch: Tensor = field(default_factory=lambda: torch.tensor(1.0))
    """The speaker's phoneme lengths over the predictor's."""
    pitch_map: Tensor = field(default_factory=lambda: torch.tensor([100.0, 100.0, 1.0]))
    """The predictor's usual pitch, the speaker's, and the ratio of their ranges in octaves."""
    energy_map: Tensor = field(default_factory=lambda: torch.tensor([[-99.0, 99.0]] * 2))
    """Matching quantiles of the predictor's energy and the speaker's."""

    def style(self, phoneme_count: int) -> Tensor:
        position = float(np.interp(phoneme_count, STYLE_LENGTHS, range(len(STYLE_LENGTHS))))
        below = min(int(position), len(STYLE_LENGTHS) - 2)
        return self.styles[below].lerp(self.styles[below + 1], position - below)

    def pitch(self, predicted: Tensor) -> Tensor:
        usual, wanted, spread = self.pitch_map.tolist()
        relative = (predicted / usual).clamp(min=VOICED_SHARE)
        return predicted * (wanted / usual) * relative ** (spread - 1)

    def energy(self, predicted: Tensor) -> Tensor:
        mapped = np.interp(predicted.cpu().numpy(), *self.energy_map.cpu().numpy())
        return torch.from_numpy(mapped).float().to(predicted.device)
