import os
from pathlib import Path

import pytest

from voicecloning import InputError, Settings


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("VOICECLONING_")]:
        monkeypatch.delenv(name)


def test_a_checkout_keeps_its_data_beside_the_code():
    checkout = Path(__file__).resolve().parents[1]
    settings = Settings.load()
    assert (settings.voices_dir, settings.models_dir) == (checkout / "voices", checkout / "models")


def test_an_override_beats_a_variable_which_beats_the_default(monkeypatch, tmp_path):
    monkeypatch.setenv("VOICECLONING_HOME", str(tmp_path))
    monkeypatch.setenv("VOICECLONING_MODELS", "~/weights")
    monkeypatch.setenv("VOICECLONING_THREADS", "3")
    monkeypatch.setenv("VOICECLONING_PORT", "8000")
    monkeypatch.setenv("VOICECLONING_DEVICE", "")
    monkeypatch.setenv("VOICECLONING_SHARE", "0")
    settings = Settings.load(port=9000, threads=None)
    assert (settings.voices_dir, settings.models_dir) == (
        tmp_path / "voices",
        Path.home() / "weights",
    )
    assert (settings.threads, settings.port, settings.device) == (3, 9000, "auto")
    assert settings.share is False


@pytest.mark.parametrize(("name", "value"), [("PORT", "70000"), ("THREADS", "-1"), ("SHARE", "x")])
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"VOICECLONING_{name}", value)
    with pytest.raises(InputError, match=f"VOICECLONING_{name}"):
        Settings.load()


def test_only_loopback_is_private():
    for host in ("127.0.0.1", "127.8.0.1", "localhost", "::1", "[::1]"):
        assert not Settings.load(host=host).is_public
    for host in ("0.0.0.0", "::", "", "192.0.2.1", "localhost.example"):
        assert Settings.load(host=host).is_public


def test_the_password_is_never_shown():
    assert "secret" not in repr(Settings.load(login="me:secret"))
