"""The whole page."""

from typing import Any

import gradio as gr

from voicecloning.web.desk import Desk
from voicecloning.web.desks import Desks
from voicecloning.web.markup import STATIC, render, static
from voicecloning.web.theme import make_theme
from voicecloning.web.ui.live import Live, html
from voicecloning.web.ui.speak import speak_tab
from voicecloning.web.ui.voices import voices_tab


def build_page(desks: Desks) -> gr.Blocks:
    page: gr.Blocks
    with gr.Blocks(title="voicecloning", analytics_enabled=False, fill_width=True) as page:
        live = Live(desks)
        with gr.Row(elem_id="header"):
            html(render("page-brand"), elem_id="brand")
            live.panel("page-models")
        failure = live.panel("page-failure")
        live.on_sent(failure.select, "voice", {"retry": lambda _: desks.load_models()})
        with gr.Tabs(elem_id="tabs"):
            with gr.Tab("Studio", id="studio"):
                speak_tab(live)
            with gr.Tab("Voices", id="voices", render_children=True) as voices:
                voices_tab(live)
        live.on(voices.select, "library", Desk.refresh)
        live.start(page)
    return page


def appearance() -> dict[str, Any]:
    """The arguments of `launch` that dress the page."""
    return {
        "theme": make_theme(),
        "css_paths": [STATIC / "layout.css", STATIC / "parts.css"],
        "head": f"<script>{static('page.js')}</script>",
        "auth_message": "This voicecloning studio is private. Its host has the login.",
        "favicon_path": STATIC / "icon.svg",
    }
