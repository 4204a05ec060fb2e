"""The `voices` commands."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from voicecloning.cli.common import CONSENT_NOTICE, open_studio, print_json, tell
from voicecloning.cli.progress import ProgressBar

if TYPE_CHECKING:
    from voicecloning.voice import Voice


def list_(arguments: Namespace) -> None:
    with open_studio(arguments) as studio:
        voices, damaged = studio.voices(), studio.damaged_voices()
    if arguments.json:
        print_json(
            {
                "voices": [_facts(voice) for voice in voices],
                "damaged": [{"id": voice.id, "message": voice.message} for voice in damaged],
            }
        )
        return
    width = max((len(voice.name) for voice in voices), default=0)
    for voice in voices:
        print(f"{voice.name:<{width}}  {_summary(voice)}")
    for voice_folder in damaged:
        tell(f"{voice_folder.message} To delete it, give {voice_folder.id} as its name.")


def import_(arguments: Namespace) -> None:
    with open_studio(arguments) as studio:
        voice = studio.import_voice(arguments.file, arguments.name, consent="notice")
    tell(CONSENT_NOTICE)
    print(f"Imported “{voice.name}”.")


def export(arguments: Namespace) -> None:
    with open_studio(arguments) as studio:
        print(studio.export_voice(arguments.name, arguments.output or arguments.path or Path()))


def rename(arguments: Namespace) -> None:
    with open_studio(arguments) as studio:
        print(f"Renamed to “{studio.rename(arguments.name, arguments.new_name).name}”.")


def delete(arguments: Namespace) -> None:
    with open_studio(arguments) as studio:
        studio.delete(arguments.name)
    print("Deleted.")


def improve(arguments: Namespace) -> None:
    with open_studio(arguments) as studio, ProgressBar() as progress:
        voice = studio.improve(arguments.name, arguments.effort, progress=progress)
    print(f"“{voice.name}” is at {voice.effort} effort.")


def _facts(voice: "Voice") -> dict[str, object]:
    return {
        "id": voice.id,
        "name": voice.name,
        "builtin": voice.builtin,
        "description": voice.description,
        "effort": voice.effort,
        "speech_seconds": voice.speech_seconds,
        "transcript": voice.transcript,
        "created": voice.created.isoformat() if voice.created else None,
    }


def _summary(voice: "Voice") -> str:
    if voice.created is None:
        return f"built in: {voice.description}"
    fit = f"{voice.effort} effort" if voice.effort else "fitted when it first speaks"
    return f"{fit}, {voice.speech_seconds:.0f} s of speech, saved {voice.created:%Y-%m-%d}"
