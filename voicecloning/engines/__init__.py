"""The speech models. Making one is cheap: torch is imported only when it loads."""

from voicecloning.contracts import Engine, InputError, Transcriber
from voicecloning.settings import Settings


def create_engine(settings: Settings) -> Engine:
    if settings.engine not in ("auto", "kokoro"):
        raise InputError(f"There is no engine called {settings.engine!r}. Use auto or kokoro.")
    from voicecloning.engines.kokoro import Kokoro

    return Kokoro(settings)


def create_transcriber(settings: Settings) -> Transcriber:
    from voicecloning.engines.whisper import Whisper

    return Whisper(settings)
