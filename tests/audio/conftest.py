import numpy as np
import pytest
import soxr

from tests.audio.clips import RATE, check, read
from tests.fakes import babble


@pytest.fixture(scope="session")
def synthetic():
    """Six seconds of speech-like sound. Don't change it in place."""
    audio = babble(6.0)
    return soxr.resample(audio.samples.astype(np.float64), audio.rate, RATE)


@pytest.fixture(scope="session", params=["synthetic", "real"])
def clip(request):
    """Clean speech: synthetic, and then real where there is some."""
    if request.param == "synthetic":
        return request.getfixturevalue("synthetic")
    path = request.getfixturevalue("speech_dir") / "3080" / "reference.flac"
    if not path.is_file():
        pytest.skip("Needs LibriSpeech speaker 3080, whose recording is clean.")
    return read(path)


@pytest.fixture(scope="session")
def clean(clip, tmp_path_factory):
    """The reference that `clip` gives as it is."""
    return check(tmp_path_factory.mktemp("clean"), clip)
