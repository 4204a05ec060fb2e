"""What the commands share: their settings, their studio and their ways of printing."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import fields
from typing import TYPE_CHECKING

from voicecloning.contracts import Note
from voicecloning.settings import Settings

if TYPE_CHECKING:
    from voicecloning.studio import Studio

CONSENT_NOTICE = (
    "Use only your own voice, or one whose speaker has given you permission. "
    "By going on, you confirm that you may use this one."
)


def settings_from(arguments: Namespace) -> Settings:
    return Settings.load(**{f.name: getattr(arguments, f.name, None) for f in fields(Settings)})


def open_studio(arguments: Namespace) -> "Studio":
    from voicecloning.studio import Studio

    return Studio(settings_from(arguments))


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def note_lines(notes: Iterable[Note]) -> list[str]:
    return [
        f"Note: {note.message}{' The flag for that is --denoise.' if note.code == 'noise' else ''}"
        for note in notes
    ]
