"""A voice as Kokoro speaks it, and its stored form.

AdaIN's statistics are fixed and folded into a scale and a shift for each layer. That makes the
decoder local in time, so it can be fitted on short crops and can speak a window at a time.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from voicecloning.contracts import Effort, Features, StorageError
from voicecloning.engines.kokoro.delivery import Delivery
from voicecloning.engines.kokoro.finish import Finish
from voicecloning.engines.kokoro.info import INFO
from voicecloning.engines.kokoro.int8 import Int8Conv, channel_peaks
from voicecloning.engines.kokoro.layers import Affine, Conv, WideConv
from voicecloning.engines.kokoro.phonemes import ACCENTS, Accent

_FORMAT = "1"
_HEADROOM = 1.2


@dataclass(frozen=True, eq=False)
class Timbre:
    """The decoder's share of a voice. Each mapping is by layer."""

    scales: Mapping[str, Tensor]
    shifts: Mapping[str, Tensor]
    downs: Mapping[str, Tensor] = field(default_factory=dict)
    ups: Mapping[str, Tensor] = field(default_factory=dict)
    """With `downs`, a low-rank change to the trunk's convolutions."""
    peaks: dict[str, Tensor] = field(default_factory=dict)
    """The largest value seen in each channel of the generator, which sets the int8 steps."""

    def affine(self, layer: str, signal: Tensor) -> Affine:
        return self.scales[layer], self.shifts[layer]

    def convolve(self, layer: str, conv: Conv | WideConv, signal: Tensor) -> Tensor:
        if isinstance(conv, Conv):
            return self._convolve_generator(layer, conv, signal)
        if layer not in self.downs:
            return conv(signal)
        taps = conv.unfold(signal)
        down, up = self.downs[layer].to(taps.dtype), self.ups[layer].to(taps.dtype)
        return F.linear(taps, conv.weight, conv.bias) + F.linear(taps, down) @ up

    def _convolve_generator(self, layer: str, conv: Conv, signal: Tensor) -> Tensor:
        return conv(signal)


class PeakMeter(Timbre):
    """Fills in its own `peaks` from what it renders."""

    def _convolve_generator(self, layer: str, conv: Conv, signal: Tensor) -> Tensor:
        peaks = channel_peaks(signal)
        self.peaks[layer] = peaks.maximum(self.peaks.get(layer, peaks))
        return conv(signal)


@dataclass(frozen=True, eq=False)
class Int8Timbre(Timbre):
    _kernels: dict[str, Int8Conv] = field(default_factory=dict)

    def _convolve_generator(self, layer: str, conv: Conv, signal: Tensor) -> Tensor:
        if layer not in self._kernels:
            self._kernels[layer] = Int8Conv(conv, self.peaks[layer] * _HEADROOM)
        return self._kernels[layer](signal)


@dataclass(frozen=True, eq=False)
class Voice:
    accent: Accent
    timbre: Timbre
    delivery: Delivery
    finish: Finish | None = None

    def to_features(self, effort: Effort, steps: int) -> Features:
        tensors = {
            f"{kind.name}/{layer}": tensor
            for kind in fields(Timbre)
            for layer, tensor in getattr(self.timbre, kind.name).items()
        }
        for group, part in (("delivery", self.delivery), ("finish", self.finish)):
            if part:
                tensors |= {f"{group}/{name}": tensor for name, tensor in vars(part).items()}
        arrays = {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
        metadata = {"format": _FORMAT, "accent": self.accent}
        return Features(INFO.name, INFO.revision, arrays, effort, steps, metadata)

    @classmethod
    def from_features(cls, features: Features, device: torch.device, int8: bool) -> "Voice":
        if features.metadata.get("format") != _FORMAT:
            raise StorageError(
                "This voice was fitted by a newer version of voicecloning. Update to use it."
            )
        groups: dict[str, dict[str, Tensor]] = {}
        for name, array in features.tensors.items():
            if not np.isfinite(array).all():
                raise damaged_voice()
            group, _, key = name.partition("/")
            groups.setdefault(group, {})[key] = torch.tensor(array, dtype=torch.float32).to(device)
        try:
            accent = {name: name for name in ACCENTS}[features.metadata["accent"]]  # type: ignore[index]
            delivery = Delivery(**groups.pop("delivery"))
            finish = Finish(**groups.pop("finish")) if "finish" in groups else None
            return cls(accent, (Int8Timbre if int8 else Timbre)(**groups), delivery, finish)
        except (KeyError, TypeError) as error:
            raise damaged_voice() from error


def damaged_voice() -> StorageError:
    return StorageError("This voice's fit is damaged. Clone the voice again from its recording.")
