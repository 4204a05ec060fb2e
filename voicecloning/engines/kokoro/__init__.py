"""The CPU engine: Kokoro-82M, with each voice fitted to its recording."""

from voicecloning.engines.kokoro.engine import Kokoro

__all__ = ["Kokoro"]
