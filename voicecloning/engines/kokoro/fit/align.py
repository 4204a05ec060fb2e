"""Finds when the speaker says each phoneme, by comparing with a stock voice's reading."""

from dataclasses import dataclass

import soxr
import torch
import torch.nn.functional as F
from torch import Tensor

from voicecloning.contracts import InputError
from voicecloning.engines.kokoro.fit.listener import (
    FEATURE_HOP,
    FEATURE_WINDOW,
    LISTENING_RATE,
    Listener,
)
from voicecloning.engines.kokoro.fit.steps import Work, gathered
from voicecloning.engines.kokoro.fit.warp import best_path, carry_lengths
from voicecloning.engines.kokoro.model import Model, whole_frames
from voicecloning.engines.kokoro.network import Score
from voicecloning.engines.kokoro.phonemes import split_phonemes
from voicecloning.engines.kokoro.source import FRAME_SAMPLES, SAMPLE_RATE
from voicecloning.engines.kokoro.stock import Stock
from voicecloning.engines.kokoro.voice import Int8Timbre

_PIECE_PHONEMES = 260
_LISTENING_SPAN = 300
_LISTENING_OVERLAP = 25
_FEATURES_PER_FRAME = FRAME_SAMPLES / SAMPLE_RATE * LISTENING_RATE / FEATURE_HOP


@dataclass(frozen=True, eq=False)
class Piece:
    """A sentence's worth of the transcript, as the stock voice would say it."""

    tokens: Tensor
    style: Tensor
    manner: Tensor
    sounds: Tensor
    lengths: Tensor


@dataclass(frozen=True, eq=False)
class Alignment:
    stock: Stock
    pieces: list[Piece]
    reading: Tensor
    lengths: Tensor
    """The speaker's length of each token of the pieces."""
    mismatch: float


def align(
    model: Model, listener: Listener, stock: Stock, transcript: str, heard: Tensor, frames: int
) -> Work[Alignment]:
    """`heard` is what `listen` made of the recording, which is `frames` long."""
    network = model.network
    voice = stock.voice(network.style_weights)
    pieces, waves = [], []
    timbre = Int8Timbre(**vars(voice.timbre)) if model.int8 else voice.timbre
    random = torch.Generator().manual_seed(0)
    phonemes = model.phonemiser.phonemes(transcript, stock.accent)
    if not any(map(str.isalpha, phonemes)):
        raise InputError("The transcript has no words. Type what is said in the recording.")
    for part in split_phonemes(phonemes, _PIECE_PHONEMES):
        tokens, style = model.tokens(part), voice.delivery.style(len(part))
        manner = network.predictor.manner(network.context(tokens), style)
        lengths = whole_frames(network.predictor.lengths(manner))
        piece = Piece(tokens, style, manner, network.sounds(tokens)[0], lengths)
        pieces.append(piece)
        yield
        score = predicted_score(model, piece, lengths)
        waves.append((yield from gathered(network.render(score, timbre, random))))
    reading = torch.cat(waves)
    cost = (1 - (yield from listen(listener, reading)) @ heard.T).cpu().double().numpy()
    path = best_path(cost)
    lengths = torch.cat([piece.lengths for piece in pieces])
    carried = carry_lengths(path, lengths.cpu().numpy(), frames, _FEATURES_PER_FRAME)
    mismatch = float(cost[path[:, 0], path[:, 1]].mean())
    return Alignment(stock, pieces, reading, torch.from_numpy(carried).to(network.device), mismatch)


def predicted_score(model: Model, piece: Piece, lengths: Tensor) -> Score:
    pitch, energy = model.network.predictor.curves(piece.manner, lengths, piece.style)
    return Score(piece.sounds.repeat_interleave(lengths, dim=0), pitch, energy)


def listen(listener: Listener, wave: Tensor) -> Work[Tensor]:
    """Unit feature vectors, less their mean, which holds the speaker and the room."""
    samples = torch.from_numpy(soxr.resample(wave.cpu().numpy(), SAMPLE_RATE, LISTENING_RATE))
    count = len(samples) // FEATURE_HOP
    samples = F.pad(samples, ((FEATURE_WINDOW - FEATURE_HOP) // 2,) * 2).to(wave.device)
    spans = -(-count // _LISTENING_SPAN)
    parts = []
    for span in range(spans):
        start, stop = count * span // spans, count * (span + 1) // spans
        first = max(start - _LISTENING_OVERLAP, 0)
        end = (stop + _LISTENING_OVERLAP - 1) * FEATURE_HOP + FEATURE_WINDOW
        parts.append(listener(samples[first * FEATURE_HOP : end])[start - first : stop - first])
        yield
    features = torch.cat(parts)
    return F.normalize(features - features.mean(0), dim=1)
