"""What one browser tab is working on. Nothing here knows of Gradio."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from voicecloning.contracts import EFFORTS, Effort, InputError
from voicecloning.settings import DEFAULT_EFFORT, MAX_SEED
from voicecloning.store.library import DamagedVoice
from voicecloning.studio import Studio
from voicecloning.voice import Voice
from voicecloning.web.clips import Clip, Playback
from voicecloning.web.files import Scratch
from voicecloning.web.notices import Area, Notice, Notices

PREVIEW_TEXT = "Hello. This is how I sound when I read your words aloud."


@dataclass(frozen=True)
class Draft:
    """An unsaved voice, and the uploads that it was made from."""

    voice: Voice
    uploads: Sequence[Path]
    denoised: bool


class Desk:
    """Callers hold `lock` around every method but those that stop something."""

    def __init__(self, studio: Studio, scratch: Scratch) -> None:
        self.studio = studio
        self.lock = threading.Lock()
        self.notices = Notices()
        self.speech = Playback(scratch)
        self.preview = Playback(scratch)
        self.effort: Effort = DEFAULT_EFFORT
        self.voices: list[Voice] = []
        self.damaged: list[DamagedVoice] = []
        self.voice: Voice | None = None
        """The one that Speak uses."""
        self.reference: Clip | None = None
        """The speech that `voice` is cloned from."""
        self.draft: Draft | None = None
        self.checking = False
        # The page refills its fields when these go up.
        self.corrections = 0
        self.replacements = 0
        self.saves = 0
        self.arrival: Path | None = None
        """An uploaded voice file that awaits the user's confirmation."""
        self._typed_transcript = ""
        self._export: Path | None = None
        self._scratch = scratch

    @property
    def choices(self) -> list[Voice]:
        draft = self.draft
        return [draft.voice, *self.voices] if draft else self.voices

    @property
    def chosen_draft(self) -> Draft | None:
        draft = self.draft
        return draft if draft and draft.voice is self.voice else None

    @property
    def can_improve(self) -> bool:
        try:
            return not self._chosen().has_reached(self.effort)
        except InputError:  # It has been deleted elsewhere.
            return False

    @property
    def busy(self) -> bool:
        """Whether anything may change without the user's doing."""
        speaking = self.speech.job or self.preview.job
        return bool(speaking) or any(voice.fitting for voice in self.choices)

    def refresh(self) -> None:
        """Read the library, which other tabs and the command line change too."""
        with self.notices.catching("library"):
            self.voices, self.damaged = self.studio.voices(), self.studio.damaged_voices()
        if self.voice not in self.choices:
            with self.notices.catching("voice"):
                self._select(next(iter(self.choices), None))

    def collect(self) -> None:
        players: dict[Area, Playback] = {"speech": self.speech, "library": self.preview}
        for area, playback in players.items():
            with self.notices.catching(area):
                playback.collect()

    def leave(self) -> None:
        """Stop what nobody will hear. A saved voice goes on improving."""
        self.speech.stop()
        self.preview.stop()
        if draft := self.draft:
            _stop_fit(draft.voice)

    def close(self) -> None:
        self.leave()
        self._scratch.close()

    # The voice.

    def choose(self, voice_id: str) -> None:
        self._select(self.studio.voice(voice_id))

    def add_recordings(self, uploads: Sequence[str]) -> None:
        """A refusal leaves the earlier recording in place."""
        paths = self._scratch.claim(uploads)
        earlier = self.draft
        try:
            self._check(paths, denoise=False)
        except Exception:
            self._scratch.discard(*paths)
            raise
        if earlier:
            self._scratch.discard(*earlier.uploads)
            self.replacements += 1
        self._typed_transcript = ""
        self.improve()

    def reduce_noise(self, wanted: bool) -> None:
        if self.draft and self.draft.denoised != wanted:
            self._check(self.draft.uploads, denoise=wanted)
            self.studio.start_fit(self.draft.voice, self.effort, transcript=self._typed_transcript)

    def correct(self, voice_id: str, transcript: str) -> None:
        """`voice_id` says whose words the page was showing: a new recording may have come since."""
        draft = self.draft
        if draft is None or draft.voice.id != voice_id or not draft.voice.heard:
            return
        typed = " ".join(transcript.split())
        if typed != draft.voice.transcript:
            self.corrections += 1
            self.studio.start_fit(draft.voice, self.effort, transcript=typed or draft.voice.heard)
            self._typed_transcript = typed

    def set_effort(self, effort: Effort) -> None:
        self.effort = effort
        if self.draft:
            voice = self.draft.voice
            if EFFORTS.index(effort) < EFFORTS.index(voice.fit_effort):
                _stop_fit(voice)
            self.studio.start_fit(voice, effort)

    def improve(self) -> None:
        self.studio.start_fit(self._chosen(), self.effort)

    def stop_improving(self) -> None:
        if voice := self.voice:
            _stop_fit(voice)

    def save(self, name: str, permitted: bool) -> None:
        if self.draft is None:
            raise InputError("There is no new voice to save. Add a recording first.")
        self.studio.check_name(name)
        if not permitted:
            raise InputError("Tick the box to confirm that you may use this voice.")
        voice = self.studio.save(self.draft.voice, name, consent="confirmed")
        self._scratch.discard(*self.draft.uploads)
        self.voices, self.draft = [voice, *self.voices], None
        self.saves += 1
        self.notices["save"] = Notice(f"Saved as “{voice.name}”.")

    # Speech.

    def speak(self, text: str, seed: str, options: dict[str, float | None]) -> None:
        voice = self._chosen()
        job = self.studio.start_speech(text, voice, seed=_parse_seed(seed), options=options)
        self.speech.start(job, voice)

    def download(self, suffix: str) -> Path:
        if self.speech.result is None:
            raise InputError("There is nothing to download. Press Speak first.")
        return self.speech.result.encoded(suffix)

    # The library.

    def play_preview(self, voice_id: str) -> None:
        voice = self.studio.voice(voice_id)
        self.preview.clear()
        self.preview.start(self.studio.start_speech(PREVIEW_TEXT, voice, seed=0), voice)

    def rename(self, voice_id: str, name: str) -> None:
        voice = self.studio.rename(voice_id, name)
        self.notices["library"] = Notice(f"Renamed to “{voice.name}”.")

    def delete(self, voice_id: str) -> None:
        self.studio.delete(voice_id)
        self.preview.stop()
        self.preview.clear()
        self.notices["library"] = Notice("The voice has been deleted.")

    def export(self, voice_id: str) -> Path:
        if self._export:
            self._scratch.discard(self._export)
        self._export = self._scratch.new("export")
        return self.studio.export_voice(voice_id, self._export.parent)

    def offer_import(self, uploads: Sequence[str]) -> None:
        self.drop_import()
        (self.arrival,) = self._scratch.claim(uploads[:1])

    def confirm_import(self) -> None:
        try:
            if self.arrival:
                voice = self.studio.import_voice(self.arrival, consent="confirmed")
                self.notices["library"] = Notice(f"Imported “{voice.name}”.")
        finally:
            self.drop_import()

    def drop_import(self) -> None:
        if self.arrival:
            self._scratch.discard(self.arrival)
        self.arrival = None

    def _chosen(self) -> Voice:
        if self.voice is None:
            raise InputError("There is no voice yet. Choose a recording, or record one.")
        return self.voice

    def _check(self, uploads: Sequence[Path], *, denoise: bool) -> None:
        self.checking = True
        try:
            voice = self.studio.check(uploads, denoise=denoise)
            self._select(voice)
        finally:
            self.checking = False
        if self.draft:
            _stop_fit(self.draft.voice)
        self.draft = Draft(voice, uploads, denoise)

    def _select(self, voice: Voice | None) -> None:
        if self.reference:
            self._scratch.discard(self.reference.path)
        self.voice, self.reference = voice, None
        self.notices.pop("save", None)
        if voice and not voice.builtin:
            path = self._scratch.new("reference.wav")
            self.reference = Clip.write(voice.reference.audio, path, synthetic=False)


def _stop_fit(voice: Voice) -> None:
    if voice.fit:
        voice.fit.cancel()


def _parse_seed(typed: str) -> int | None:
    try:
        return int(typed) if typed.strip() else None
    except ValueError:
        raise InputError(
            f"The seed must be a whole number from 0 to {MAX_SEED}, or empty for a random one."
        ) from None
