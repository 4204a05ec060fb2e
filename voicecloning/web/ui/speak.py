"""The first tab, which is the whole job: a voice, a text, and the speech."""

from typing import Any

import gradio as gr

from voicecloning.contracts import EFFORTS
from voicecloning.settings import DEFAULT_EFFORT
from voicecloning.store.record import CONSENT_STATEMENT
from voicecloning.web.desk import Desk
from voicecloning.web.markup import render
from voicecloning.web.ui.live import Live, html, intake

# Speak pressed during an upload means the voice that is on its way.
_AFTER_UPLOADS = """async (...values) => {
    while (document.querySelector("#speak-recordings .busy")) {
        await new Promise((resume) => setTimeout(resume, 100));
    }
    return values;
}"""


def speak_tab(live: Live) -> None:
    with gr.Row(elem_id="columns"):
        with gr.Column(elem_classes="card", min_width=320):
            transcript = _voice_card(live)
        with gr.Column(elem_classes="card", min_width=320):
            _text_card(live, transcript)


def _voice_card(live: Live) -> list[gr.Textbox]:
    """Returns the inputs of `Desk.correct`, so that Speak can pass on a correction too."""
    html(render("page-heading", 1, "Voice"))
    intake(live, "voice", Desk.add_recordings, "speak-recordings")
    live.panel("page-notice", "voice")
    chooser = gr.Dropdown([], label="Speak as", filterable=False, elem_id="voice")
    live.show(chooser, _choices)
    live.on(chooser.input, "voice", Desk.choose, [chooser])

    live.panel("speak-reference")
    notes = live.panel("speak-notes")
    live.on_sent(
        notes.select,
        "voice",
        {"denoise": lambda d: d.reduce_noise(True), "restore": lambda d: d.reduce_noise(False)},
    )
    owner = gr.Textbox("", visible=False)
    with gr.Column(visible="hidden") as draft_words:
        words = gr.Textbox(
            "",
            label="What the recording says",
            info="Correct any wrong word: the voice learns from these.",
            lines=2,
            max_lines=6,
            elem_id="transcript",
        )
    live.show(draft_words, _if_draft)
    live.show(owner, lambda desk: {"value": desk.draft.voice.id if desk.draft else ""})
    live.show(words, _transcript, key=lambda desk: (desk.draft, desk.corrections))
    live.on(words.blur, "voice", Desk.correct, [owner, words])

    fit = live.panel("speak-fit")
    live.on_sent(fit.select, "voice", {"improve": Desk.improve})
    live.on_sent(fit.select, "voice", {"stop": Desk.stop_improving}, urgent=True)
    _save_form(live)
    return [owner, words]


def _save_form(live: Live) -> None:
    with gr.Accordion("Save this voice", open=False, visible="hidden", elem_id="saving") as form:
        permitted = gr.Checkbox(label=CONSENT_STATEMENT)
        with gr.Row(elem_classes="inline"):
            name = gr.Textbox("", label="Name", max_lines=1, min_width=120)
            save = gr.Button("Save voice", size="md", scale=0, min_width=110)
    live.panel("page-notice", "save")
    live.show(form, _if_draft)
    live.reset(name, "", lambda desk: desk.saves)
    # Permission is for one speaker, so each recording asks afresh.
    live.reset(permitted, False, lambda desk: desk.replacements + desk.saves)
    for event in (save.click, name.submit):
        live.on(event, "save", Desk.save, [name, permitted])


def _text_card(live: Live, transcript: list[gr.Textbox]) -> None:
    html(render("page-heading", 2, "Text"))
    text = gr.Textbox(
        "",
        label="Text to speak",
        show_label=False,
        placeholder="Type or paste what the voice should say.",
        lines=6,
        max_lines=10,
        autoscroll=False,
        elem_id="text",
    )
    with gr.Row(elem_classes="inline"):
        speak = gr.Button("Speak", variant="primary", min_width=120, elem_id="speak")
        stop = gr.Button("Stop", scale=0, min_width=96, interactive=False, elem_id="stop")
    live.panel("speak-progress")
    live.panel("page-notice", "speech")
    take = live.panel("speak-take")

    options = live.desks.studio.info.options
    with gr.Accordion("Options", open=False, elem_id="options"):
        effort = gr.Radio(
            [(name.capitalize(), name) for name in EFFORTS],
            value=DEFAULT_EFFORT,
            label="Effort",
            info="How long a new voice goes on improving. You needn't wait for it.",
        )
        sliders = [
            gr.Slider(o.minimum, o.maximum, o.default, step=o.step, label=o.label) for o in options
        ]
        seed = gr.Textbox(
            "",
            label="Seed",
            info="The same seed gives the same take from the same version of a voice.",
            placeholder="Random",
            max_lines=1,
        )

    def start(desk: Desk, owner: str, words: str, text: str, seed: str, *values: float) -> None:
        desk.correct(owner, words)
        desk.speak(text, seed, {o.name: value for o, value in zip(options, values, strict=True)})

    live.on(speak.click, "speech", start, [*transcript, text, seed, *sliders], js=_AFTER_UPLOADS)
    live.on(stop.click, "speech", lambda desk: desk.speech.stop(), urgent=True)
    live.on(effort.input, "voice", Desk.set_effort, [effort])
    live.on_sent(take.select, "speech", {"download": Desk.download})
    live.show(stop, lambda desk: {"interactive": desk.speech.job is not None})


def _choices(desk: Desk) -> dict[str, Any]:
    voices, chosen = desk.choices, desk.voice
    labels = [f"{voice.name} (built in)" if voice.builtin else voice.name for voice in voices]
    return {
        "choices": [(label, voice.id) for label, voice in zip(labels, voices, strict=True)],
        "value": chosen.id if chosen and chosen in voices else None,
    }


def _if_draft(desk: Desk) -> dict[str, Any]:
    return {"visible": True if desk.chosen_draft else "hidden"}


def _transcript(desk: Desk) -> dict[str, Any]:
    voice = desk.draft.voice if desk.draft else None
    # It is locked until the words arrive, since they would overwrite whatever had been typed.
    return {
        "value": voice.transcript if voice else "",
        "interactive": bool(voice and voice.heard),
        "placeholder": "The words appear here once they have been heard.",
    }
