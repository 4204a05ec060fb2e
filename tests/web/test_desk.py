"""A tab's state and files, without a browser."""

import secrets
import shutil

import pytest

from tests.fakes import HEARD, until
from voicecloning.contracts import CancelledError, InputError
from voicecloning.web import desks as desks_module
from voicecloning.web.desks import Desks
from voicecloning.web.markup import render, time_left


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "served").mkdir()
    return (tmp_path / "served").resolve()


@pytest.fixture
def desks(studio, folder):
    return Desks(studio, folder)


@pytest.fixture
def desk(desks):
    desk = desks.of("tab")
    desk.refresh()
    return desk


@pytest.fixture
def upload(folder, recording):
    def upload(name="clip.wav", source=recording):
        path = folder / secrets.token_hex(4) / name
        path.parent.mkdir()
        return [str(shutil.copy(source, path))]

    return upload


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def speak(desk, text):
    desk.speak(text, "", {})
    desk.speech.job.wait()
    desk.collect()


def test_only_uploads_are_taken(desk, folder, recording):
    for path in (recording, folder / "x" / ".." / ".." / recording.name, folder / "gone" / "a.wav"):
        with pytest.raises(InputError, match="didn't arrive"):
            desk.add_recordings([str(path)])
    assert recording.exists()


def test_a_refused_recording_leaves_the_earlier_one(desk, upload, folder):
    desk.add_recordings(upload("good.wav"))
    voice = desk.voice
    with pytest.raises(InputError, match=r"bad\.wav"):
        desk.add_recordings(upload("bad.wav", __file__))
    assert desk.voice is voice
    assert voice.fit.result() is None
    assert files_in(folder) == ["good.wav", "reference.wav"]


def test_what_is_replaced_or_saved_leaves_no_files_and_no_fit(desk, upload, folder, engine):
    engine.held.add("fit 6")
    desk.add_recordings(upload("first.wav"))
    first = desk.voice
    speak(desk, "One.")
    desk.download("mp3")
    desk.add_recordings(upload("second.wav"))
    speak(desk, "Two.")
    with pytest.raises(CancelledError):
        first.fit.result()
    assert files_in(folder) == ["Unsaved-voice-Two.wav", "reference.wav", "second.wav"]
    desk.save("Ann", True)
    assert files_in(folder) == ["Unsaved-voice-Two.wav", "reference.wav"]


def test_a_tab_that_leaves_is_stopped_and_later_cleared(
    desks, desk, upload, folder, engine, monkeypatch
):
    engine.held |= {"fit 6", "speak Hello."}
    desk.add_recordings(upload())
    desk.speak("Hello.", "", {})
    until(lambda: engine.held <= engine.reached)
    desks.leave("tab")
    until(lambda: desk.speech.job.done and not desk.voice.fitting)
    assert desks.of("tab") is desk
    assert desk.voice.ready

    monkeypatch.setattr(desks_module, "GRACE_SECONDS", 0)
    desks.leave("tab")
    until(lambda: not list(folder.glob("tab-*")))
    assert desks.of("tab") is not desk


def test_the_effort_can_be_changed_while_a_voice_is_learnt(desk, upload, engine):
    engine.held.add("fit 6")
    desk.add_recordings(upload())
    until(lambda: desk.voice.ready)
    desk.set_effort("quick")
    desk.voice.fit.result()
    assert (desk.voice.effort, desk.can_improve) == ("quick", False)
    engine.held.clear()
    desk.set_effort("best")
    desk.voice.fit.result()
    assert desk.voice.effort == "best"


def test_words_shown_for_an_earlier_recording_are_not_applied(desk, upload):
    desk.add_recordings(upload())
    earlier = desk.voice.id
    desk.add_recordings(upload())
    desk.voice.fit.result()
    desk.correct(earlier, HEARD.replace("fox", "box"))
    assert desk.voice.transcript == HEARD


def test_a_fit_that_fails_says_why(desk, upload, transcriber):
    transcriber.text = ""
    desk.add_recordings(upload())
    desk.voice.fit.wait()
    assert "No words could be made out" in render("speak-fit", desk)


def test_a_voice_deleted_elsewhere_gives_way_to_another(desk, studio, recording):
    studio.clone("Ann", recording, effort="quick")
    desk.choose("Ann")
    studio.delete("Ann")
    assert not desk.can_improve
    desk.refresh()
    assert desk.voice.name == "Alto"


@pytest.mark.parametrize("seed", ["seven", "1.5", "-1", "9" * 20])
def test_a_bad_seed_is_explained(desk, seed):
    with pytest.raises(InputError, match="seed must be a whole number"):
        desk.speak("Hello.", seed, {})


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [
        (0.2, "1 s"),
        (12.4, "12 s"),
        (43, "45 s"),
        (58, "1 min"),
        (590, "10 min"),
        (3900, "1 h 5 min"),
    ],
)
def test_time_left(seconds, shown):
    assert time_left(seconds) == f"{shown} left"
