"""The harmonic source that excites the generator, and the tiny STFT at both of its ends."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from voicecloning.engines.kokoro.layers import Weights

SAMPLE_RATE = 24_000
FRAME_SAMPLES = 600
"""A frame is the unit of phoneme lengths."""
CURVE_SAMPLES = 300
"""Pitch and energy have two values a frame."""
STFT_SIZE = 20
STFT_HOP = 5
COLUMNS_PER_FRAME = FRAME_SAMPLES // STFT_HOP

_SINE_LEVEL = 0.1
_VOICED_NOISE = 0.003
_UNVOICED_NOISE = _SINE_LEVEL / 3
_VOICED_ABOVE_HZ = 10


class Source:
    """Runs on the CPU on any device: its phase needs float64, and a seed then means one thing."""

    def __init__(self, weights: Weights) -> None:
        self._mix = weights["generator.m_source.l_linear.weight"][0].cpu()
        self._bias = weights["generator.m_source.l_linear.bias"].cpu()

    def __call__(self, pitch: Tensor, random: torch.Generator | None) -> Tensor:
        """The excitation's magnitudes and phases. With no generator it has no noise."""
        device, pitch = pitch.device, pitch.cpu()
        cycles = (pitch.double() * CURVE_SAMPLES / SAMPLE_RATE).cumsum(0)
        cycles = F.interpolate(cycles[None, None], scale_factor=CURVE_SAMPLES, mode="linear")
        angle = cycles.flatten().frac().float() * math.tau
        harmonics = torch.arange(1, len(self._mix) + 1)[:, None] * angle
        voiced = (pitch > _VOICED_ABOVE_HZ).repeat_interleave(CURVE_SAMPLES)
        wave = (self._mix @ harmonics.sin()) * _SINE_LEVEL * voiced
        if random is not None:
            # The mix of one noise per harmonic is a single noise of the mix's norm.
            level = torch.where(voiced, _VOICED_NOISE, _UNVOICED_NOISE) * self._mix.norm()
            wave += level * torch.randn(len(wave), generator=random)
        window = torch.hann_window(STFT_SIZE)
        spectrum = torch.stft(
            (wave + self._bias).tanh(), STFT_SIZE, STFT_HOP, window=window, return_complex=True
        ).T
        real, imaginary = spectrum.real.contiguous(), spectrum.imag.contiguous()
        polar = [torch.hypot(real, imaginary), torch.atan2(imaginary, real)]
        return torch.cat(polar, dim=1)[None].to(device)


class InverseStft:
    """Overlap-add as one small matrix product, which is far quicker than `torch.istft` here."""

    def __init__(self, device: torch.device) -> None:
        bins = torch.eye(STFT_SIZE // 2 + 1, dtype=torch.complex64)
        window = torch.hann_window(STFT_SIZE)
        overlap = window.square().sum() / STFT_HOP
        self._basis = (torch.fft.irfft(torch.cat([bins, bins * 1j])) * window / overlap).to(device)

    def __call__(self, magnitude: Tensor, phase: Tensor) -> Tensor:
        grains = torch.cat([magnitude * phase.cos(), magnitude * phase.sin()], dim=2) @ self._basis
        parts = grains.split(STFT_HOP, dim=2)
        shifted = [F.pad(part, (0, 0, i, len(parts) - 1 - i)) for i, part in enumerate(parts)]
        return torch.stack(shifted).sum(0).flatten(1)[:, STFT_SIZE // 2 : -STFT_SIZE // 2]
