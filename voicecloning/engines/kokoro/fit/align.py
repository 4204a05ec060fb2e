"""Finds when the speaker says each phoneme, by comparing with a stock voice's reading."""

from dataclasses import dataclass

import torch
from torch import Tensor

from voicecloning.contracts import InputError
from voicecloning.engines.kokoro.fit.expectation import expected_features
from voicecloning.engines.kokoro.fit.listener import FEATURE_HOP, LISTENING_RATE
from voicecloning.engines.kokoro.fit.steps import Work
from voicecloning.engines.kokoro.fit.warp import best_path, carry_lengths
from voicecloning.engines.kokoro.model import Model
from voicecloning.engines.kokoro.phonemes import split_phonemes
from voicecloning.engines.kokoro.reading import Reading
from voicecloning.engines.kokoro.source import FRAME_SAMPLES, SAMPLE_RATE
from voicecloning.engines.kokoro.stock import Stock

_PIECE_PHONEMES = 260
_FEATURES_PER_FRAME = FRAME_SAMPLES / SAMPLE_RATE * LISTENING_RATE / FEATURE_HOP


@dataclass(frozen=True, eq=False)
class Alignment:
    stock: Stock
    pieces: list[Reading]
    lengths: Tensor
    """The speaker's length of each token of the pieces."""
    mismatch: float


def align(
    model: Model, stock: Stock, transcript: str, heard: Tensor, frames: int
) -> Work[Alignment]:
    """`heard` is what `listen` made of the recording, which is `frames` long."""
    network = model.network
    voice = stock.voice(network.style_weights)
    phonemes = model.phonemiser.phonemes(transcript, stock.accent)
    if not any(map(str.isalpha, phonemes)):
        raise InputError("The transcript has no words. Type what is said in the recording.")
    pieces, shapes = [], []
    for part in split_phonemes(phonemes, _PIECE_PHONEMES):
        pieces.append(model.read(part, voice.delivery))
        yield
        score = pieces[-1].score()
        shapes.append(network.shape(score, 0, len(score), voice.timbre)[0])
        yield
    cost = (1 - expected_features(torch.cat(shapes)) @ heard.T).cpu().double().numpy()
    path = best_path(cost)
    lengths = torch.cat([piece.lengths for piece in pieces])
    carried = carry_lengths(path, lengths.cpu().numpy(), frames, _FEATURES_PER_FRAME)
    mismatch = float(cost[path[:, 0], path[:, 1]].mean())
    return Alignment(stock, pieces, torch.from_numpy(carried).to(network.device), mismatch)
