"""Predicts each phoneme's length, and the pitch and energy curves."""

import torch
import torch.nn.functional as F
from torch import Tensor

from voicecloning.engines.kokoro.layers import (
    InstanceNorms,
    Linear,
    Recurrent,
    StyledBlock,
    Weights,
    named_conv,
    style_affine,
)


class Predictor:
    def __init__(self, weights: Weights) -> None:
        self._style_weights = {
            name: tensor
            for name, tensor in weights.items()
            if ".fc." in name and name.startswith(("predictor.", "F0.", "N."))
        }
        self._stages = [
            (
                Recurrent(weights, f"predictor.text_encoder.lstms.{i}"),
                f"predictor.text_encoder.lstms.{i + 1}",
            )
            for i in (0, 2, 4)
        ]
        self._timing = Recurrent(weights, "predictor.lstm")
        self._length_votes = Linear(weights, "predictor.duration_proj.linear_layer")
        self._shared = Recurrent(weights, "shared")
        self._heads = [
            (
                [StyledBlock(weights, f"{head}.{i}", torch.float32) for i in range(3)],
                named_conv(weights, f"{head}_proj", torch.float32),
            )
            for head in ("F0", "N")
        ]

    def manner(self, context: Tensor, style: Tensor) -> Tensor:
        """Per-phoneme features of the text as this prosody style would say it."""
        styles = style.expand(*context.shape[:2], -1)
        signal = torch.cat([context, styles], dim=2)
        for recurrent, norm in self._stages:
            gain, bias = style_affine(self._style_weights, norm, style)
            signal = F.layer_norm(recurrent(signal), gain.shape) * gain + bias
            signal = torch.cat([signal, styles], dim=2)
        return signal

    def lengths(self, manner: Tensor) -> Tensor:
        """Each phoneme's length in frames, not yet rounded."""
        return self._length_votes(self._timing(manner))[0].sigmoid().sum(1)

    def curves(self, manner: Tensor, lengths: Tensor, style: Tensor) -> tuple[Tensor, Tensor]:
        """Pitch in hertz and energy, two values a frame."""
        shared = self._shared(manner.repeat_interleave(lengths, dim=1))
        norms = InstanceNorms(self._style_weights, style)
        curves = []
        for blocks, projection in self._heads:
            signal = shared
            for block in blocks:
                signal = block(signal, norms)
            curves.append(projection(signal).flatten())
        return curves[0], curves[1]
