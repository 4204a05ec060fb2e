"""What the fit learns from: the recording, and the score that the decoder would need to say it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from voicecloning.engines.kokoro.delivery import VOICED_SHARE, Delivery
from voicecloning.engines.kokoro.fit.align import Alignment
from voicecloning.engines.kokoro.model import Model
from voicecloning.engines.kokoro.network import Score
from voicecloning.engines.kokoro.source import SAMPLE_RATE
from voicecloning.engines.kokoro.spectrum import power
from voicecloning.engines.kokoro.stock import Stock

_SPEECH_WITHIN = 7.0
_ENERGY_QUANTILES = torch.linspace(0.02, 0.98, 13)
_PAUSE_FRAMES = 8
_FEWEST_VOICED = 10
_SAMPLE_TEXT = "We saw my old friend."


@dataclass(frozen=True, eq=False)
class Lesson:
    wave: Tensor
    """The recording, at the level at which Kokoro speaks."""
    score: Score
    is_speech: Tensor
    delivery: Delivery
    stock_wave: Tensor
    """A little of the stock voice, to compare levels with."""


def make_lesson(model: Model, alignment: Alignment, wave: Tensor, pitch: Tensor) -> Lesson:
    stock_wave = _sample(model, alignment.stock)
    wave = wave * ((energy(stock_wave).quantile(0.8) - energy(wave).quantile(0.8)) / 2).exp()
    measured = energy(wave)

    pieces = alignment.pieces
    lengths = alignment.lengths.split([len(piece.tokens) for piece in pieces])
    scores = [piece.score(own.clamp(min=1)) for piece, own in zip(pieces, lengths, strict=True)]
    predicted_pitch = torch.cat([score.pitch for score in scores])
    predicted_energy = torch.cat([score.energy for score in scores])
    quantiles = _ENERGY_QUANTILES.to(wave.device)
    delivery = Delivery(
        alignment.stock.prosody_styles,
        _stretch(model, alignment),
        _pitch_map(predicted_pitch, pitch, alignment.stock.pitch_hz),
        torch.stack([predicted_energy.quantile(quantiles), measured.quantile(quantiles)]),
    )
    sounds = torch.cat([piece.sounds for piece in pieces])
    score = Score(sounds.repeat_interleave(alignment.lengths, dim=0), pitch, measured)
    is_speech = measured > measured.quantile(0.9) - _SPEECH_WITHIN
    return Lesson(wave, score, is_speech, delivery, stock_wave)


def energy(wave: Tensor) -> Tensor:
    """Energy as Kokoro was trained on it: the log of the norm of a mel power spectrum."""
    # Its filters were built for 16 kHz and then used at 24 kHz, hence the 8,000.
    mel = (torch.linspace(0, 8000, 1025) / 700).log1p()
    bands = (1 - (mel / mel[-1] * 81 - torch.arange(1, 81)[:, None]).abs()).clamp(min=0)
    return (power(wave, 2048, SAMPLE_RATE // 20) @ bands.T.to(wave.device) + 1e-5).norm(dim=1).log()


def _sample(model: Model, stock: Stock) -> Tensor:
    voice = stock.voice(model.network.style_weights)
    return torch.cat([*model.say(_SAMPLE_TEXT, voice, 1.0, 0)])


def _stretch(model: Model, alignment: Alignment) -> Tensor:
    """The pace of the phonemes alone, since pauses say more about the text than the speaker."""
    tokens = torch.cat([piece.tokens for piece in alignment.pieces])
    stock = torch.cat([piece.lengths for piece in alignment.pieces])
    spoken = (tokens > model.phonemiser.vocabulary[" "]) & (
        stock.maximum(alignment.lengths) < _PAUSE_FRAMES
    )
    return ((alignment.lengths[spoken].sum() + 1) / (stock[spoken].sum() + 1)).clamp(0.7, 1.5)


def _pitch_map(predicted: Tensor, measured: Tensor, stock_hz: float) -> Tensor:
    voiced = predicted[predicted > VOICED_SHARE * stock_hz], measured[measured > 0]
    if min(map(len, voiced)) < _FEWEST_VOICED:
        return torch.tensor([stock_hz, stock_hz, 1.0])  # A whisper has no pitch to carry over.
    ours, theirs = (np.quantile(hertz.cpu().numpy(), [0.15, 0.5, 0.85]) for hertz in voiced)
    spread = np.log(theirs[2] / theirs[0]) / max(np.log(ours[2] / ours[0]), 1e-3)
    return torch.tensor([ours[1], theirs[1], np.clip(spread, 0.4, 1.8)], dtype=torch.float32)
