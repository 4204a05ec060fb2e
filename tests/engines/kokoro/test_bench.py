import pytest

from tools.steps import finished
from voicecloning import Settings, engines
from voicecloning.engines.kokoro import bench


@pytest.fixture(autouse=True)
def short_bench(monkeypatch, kokoro):
    monkeypatch.setattr(bench, "Kokoro", lambda _: kokoro)
    monkeypatch.setattr(bench, "_ROUNDS", 1)
    monkeypatch.setattr(bench, "_SENTENCES", ("Hello there.",))


def test_the_speedup_is_the_ratio_of_the_two_timings():
    figures = finished(engines.bench(Settings.load()))
    ratio = figures["onnxruntime_real_time_factor"] / figures["real_time_factor"]
    assert figures["speedup_vs_onnxruntime"] == pytest.approx(ratio)


def test_onnxruntime_is_optional(monkeypatch):
    monkeypatch.setattr(bench, "find_spec", lambda _: None)
    figures = finished(engines.bench(Settings.load()))
    missing = {name for name, value in figures.items() if value is None}
    assert missing == {"speedup_vs_onnxruntime", "onnxruntime_real_time_factor"}
