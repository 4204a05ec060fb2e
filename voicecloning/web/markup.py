"""The page's own HTML. Every value is escaped, so users' text stays text."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from voicecloning import settings
from voicecloning.audio.encode import FORMATS
from voicecloning.contracts import CancelledError
from voicecloning.store.record import CONSENT_STATEMENT
from voicecloning.web.desk import Draft
from voicecloning.web.files import url_of
from voicecloning.web.notices import explain

STATIC = Path(__file__).parent / "static"


def static(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def render(macro: str, *arguments: object) -> str:
    """`macro` is a template's name and one of its macros, as in `speak-take`."""
    template, name = macro.split("-")
    module = _templates.get_template(f"{template}.html").module
    return str(getattr(module, name)(*arguments)).strip()


def clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def time_left(seconds: float) -> str:
    """Coarser as it grows, since an estimate that flickers is hard to read."""
    if seconds < 55:
        return f"{max(round(seconds), 1) if seconds < 15 else 5 * round(seconds / 5)} s left"
    minutes = round(seconds / 60)
    return f"{minutes} min left" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min left"


def stretches(draft: Draft) -> str:
    """Where in each recording the speech that is used lies."""
    used = draft.voice.reference.stretches
    places = []
    for index, upload in enumerate(draft.uploads):
        if parts := [stretch for stretch in used if stretch.recording == index]:
            start, end = min(part.start for part in parts), max(part.end for part in parts)
            places.append(f"{upload.name}, {clock(start)}–{clock(end)}")
    return "; ".join(places)


_templates = Environment(
    loader=FileSystemLoader(STATIC),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    clock=clock, time_left=time_left, stretches=stretches, url=url_of, explain=explain
)
_templates.tests["cancelled"] = lambda error: isinstance(error, CancelledError)
_templates.globals.update(limits=settings, FORMATS=FORMATS, CONSENT=CONSENT_STATEMENT)
