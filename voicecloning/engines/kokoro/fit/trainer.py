"""Gradient descent on short crops of the recording."""

from collections.abc import Iterator

import torch
from torch import Tensor

from voicecloning.engines.kokoro.finish import fit_finish
from voicecloning.engines.kokoro.fit.align import Alignment
from voicecloning.engines.kokoro.fit.learner import Int8Learner, TimbreMaker, first_parameters
from voicecloning.engines.kokoro.fit.lesson import Lesson
from voicecloning.engines.kokoro.fit.loss import SpectralLoss
from voicecloning.engines.kokoro.fit.steps import Work, gathered
from voicecloning.engines.kokoro.int8 import Int8Conv
from voicecloning.engines.kokoro.model import Model
from voicecloning.engines.kokoro.source import COLUMNS_PER_FRAME
from voicecloning.engines.kokoro.spectrum import power
from voicecloning.engines.kokoro.voice import Int8Timbre, PeakMeter, Voice

_CROP_FRAMES = 36
_CROP_OVERLAP = 3
_LEARNING_RATE = 0.024
_WARM_UP_STEPS = 4
_DECAY_STEPS = 100
_AVERAGING = 8
_LARGEST_GRADIENT = 2.0
_REQUANTISE_EVERY = 20
_MOMENTUM, _VARIANCE_MEMORY = 0.8, 0.99


class Trainer:
    def __init__(self, model: Model, alignment: Alignment, lesson: Lesson, top_hz: float) -> None:
        self.steps = 0
        self._model, self._lesson, self._top_hz = model, lesson, top_hz
        self._accent = alignment.stock.accent
        self._random = torch.Generator().manual_seed(0)
        self._loss = SpectralLoss(lesson, top_hz)
        self._make_timbre = TimbreMaker(model.network, alignment.stock)
        self._parameters = first_parameters(model.network, alignment.stock, self._random)
        self._parameters["equaliser"] = self._loss.first_equaliser
        # The voice that is kept is an average over the recent steps, which is steadier than any.
        self._average = {name: tensor.clone() for name, tensor in self._parameters.items()}
        self._momenta = [torch.zeros_like(tensor) for tensor in self._parameters.values()]
        self._variances = [torch.zeros_like(tensor) for tensor in self._parameters.values()]
        for tensor in self._parameters.values():
            tensor.requires_grad_()
        self._crop_frames = min(_CROP_FRAMES, len(lesson.score))
        self._starts = self._crop_starts()
        self._kernels: dict[str, Int8Conv] = {}
        self._excitations: list[Tensor] = []

    def excite(self) -> Work[None]:
        """Work out the source's share of the whole recording. Call it before the first step."""
        network, start = self._model.network, self._make_timbre.start
        timbre = Int8Timbre(**vars(start)) if self._model.int8 else start
        windows = []
        for window in network.excite(self._lesson.score, timbre, self._random):
            windows.append(window)
            yield
        self._excitations = [torch.cat(parts, dim=1) for parts in zip(*windows, strict=True)]

    def step(self) -> float:
        self.steps += 1
        if self.steps in (4, 10) or self.steps % _REQUANTISE_EVERY == 0:
            self._kernels.clear()
        with torch.enable_grad():
            loss = self._crop_loss(next(self._starts))
            gradients = torch.autograd.grad(loss, list(self._parameters.values()))
        with torch.no_grad():
            self._descend(list(gradients))
        return loss.item()

    def voice(self) -> Work[Voice]:
        """The voice so far, with a finishing filter fitted to it."""
        lesson = self._lesson
        timbre = PeakMeter(**vars(self._make_timbre(self._average)))
        random = torch.Generator().manual_seed(0)
        ours = yield from gathered(self._model.network.render(lesson.score, timbre, random))
        equaliser = self._loss.spread(self._average["equaliser"])
        finish = fit_finish(
            power(ours), power(lesson.wave), lesson.is_speech, equaliser, self._top_hz
        )
        return Voice(self._accent, timbre, lesson.delivery, finish)

    def _crop_loss(self, start: int) -> Tensor:
        network, stop = self._model.network, start + self._crop_frames
        timbre = self._make_timbre(self._parameters)
        if self._model.int8:
            timbre = Int8Learner(**vars(timbre), kernels=self._kernels)
        slow, fast = self._excitations
        excitations = [
            slow[:, start * COLUMNS_PER_FRAME // 6 : stop * COLUMNS_PER_FRAME // 6],
            fast[:, start * COLUMNS_PER_FRAME : stop * COLUMNS_PER_FRAME + 1],
        ]
        shape = network.shape(self._lesson.score, start, stop, timbre)
        wave = network.generator(shape, excitations, timbre)[0]
        return self._loss(wave, start, self._parameters["equaliser"])

    def _descend(self, gradients: list[Tensor]) -> None:
        """Adam. torch's own optimisers import its compiler, which takes seconds and Triton."""
        size = float(torch.stack([gradient.norm() for gradient in gradients]).norm())
        if not size < float("inf"):
            return
        rate = _LEARNING_RATE * min(1, self.steps / _WARM_UP_STEPS)
        rate *= (1 + self.steps / _DECAY_STEPS) ** -0.5
        rate *= (1 - _VARIANCE_MEMORY**self.steps) ** 0.5 / (1 - _MOMENTUM**self.steps)
        share = min(1, _AVERAGING / (self.steps + 5))
        for (name, tensor), gradient, momentum, variance in zip(
            self._parameters.items(), gradients, self._momenta, self._variances, strict=True
        ):
            gradient = gradient * (_LARGEST_GRADIENT / max(size, _LARGEST_GRADIENT))
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            variance.lerp_(gradient.square(), 1 - _VARIANCE_MEMORY)
            tensor.addcdiv_(momentum, variance.sqrt().add_(1e-9), value=-rate)
            self._average[name].lerp_(tensor, share)

    def _crop_starts(self) -> Iterator[int]:
        """Passes over the speech, each cut at new places and shuffled."""
        length, frames = self._crop_frames, len(self._lesson.score)
        stride = max(length - _CROP_OVERLAP, 1)
        speech = self._lesson.is_speech.float().cpu()
        while True:
            offset = int(torch.randint(stride, (1,), generator=self._random))
            starts = [min(max(s, 0), frames - length) for s in range(-offset, frames - 6, stride)]
            starts = [s for s in starts if speech[2 * s : 2 * (s + length)].mean() > 0.25] or [0]
            for index in torch.randperm(len(starts), generator=self._random):
                yield starts[index]
