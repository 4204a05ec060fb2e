import pytest

from tools.steps import finished
from voicecloning.engines.kokoro import Kokoro
from voicecloning.settings import Settings


@pytest.fixture(scope="session")
def kokoro():
    """The real engine, as this machine would run it."""
    engine = Kokoro(Settings.load())
    finished(engine.load())
    return engine
