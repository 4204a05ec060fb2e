"""The library's tab."""

import gradio as gr

from voicecloning.web.desk import Desk
from voicecloning.web.ui.live import Live, intake


def voices_tab(live: Live) -> None:
    with gr.Column(elem_id="library"):
        listing = live.panel("voices-rows")
        intake(live, "library", Desk.offer_import, "voices-files")
        arrival = live.panel("voices-arrival")
        with gr.Column(elem_id="dock", min_width=0):
            live.panel("page-notice", "library")
            preview = live.panel("voices-preview")

    live.on_sent(
        listing.select,
        "library",
        {
            "preview": lambda desk, voice: desk.play_preview(voice),
            "rename": lambda desk, voice, name: desk.rename(voice, name),
            "export": lambda desk, voice: desk.export(voice),
            "delete": lambda desk, voice: desk.delete(voice),
        },
    )
    live.on_sent(preview.select, "library", {"stop": lambda desk: desk.preview.stop()}, urgent=True)
    live.on_sent(
        arrival.select, "library", {"import": Desk.confirm_import, "cancel": Desk.drop_import}
    )
