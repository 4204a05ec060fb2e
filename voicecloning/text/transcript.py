"""Matching a typed transcript to the stretch of a recording that was chosen."""

from voicecloning.contracts import Note


def fit_transcript(typed: str, heard: str) -> tuple[str, tuple[Note, ...]]:
    return typed.strip() or heard.strip(), ()
