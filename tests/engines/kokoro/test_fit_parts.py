"""The parts of a fit that need no weights."""

import numpy as np
import pytest
import torch

from voicecloning.engines.kokoro.finish import fit_finish
from voicecloning.engines.kokoro.fit.budget import (
    TIMED_STEPS,
    plan_steps,
    steady_pace,
    version_steps,
)
from voicecloning.engines.kokoro.fit.descent import Descent
from voicecloning.engines.kokoro.fit.pitch import track_pitch
from voicecloning.engines.kokoro.fit.warp import best_path, carry_lengths
from voicecloning.engines.kokoro.spectrum import HERTZ, power

RATE = 24_000


@pytest.mark.parametrize("hertz", [70, 120, 240, 450])
def test_pitch_is_found_in_a_breathy_voice_with_a_weak_fundamental(hertz):
    angle = 2 * np.pi * hertz * np.arange(RATE) / RATE
    voice = sum(level * np.sin(k * angle) for k, level in enumerate([0.3, 1, 0.7, 0.5], 1))
    noise = np.random.default_rng(0).normal(0, 0.7, 2 * RATE)
    pitch = track_pitch((np.r_[voice, np.zeros(RATE)] + noise).astype(np.float32) / 10)
    assert pitch[5:75] == pytest.approx(hertz, rel=0.03)
    assert np.mean(pitch[85:] > 0) < 0.1


def test_lengths_are_carried_onto_a_slower_reading():
    ours, theirs = np.array([4, 6, 3, 5, 8]), np.array([9, 6, 7, 15, 8])
    # Each frame's place in the text. Its sound runs a frame ahead of the tokens.
    rows, columns = (
        np.interp(np.arange(n.sum()) + 1.5, np.r_[0, n.cumsum()], range(6)) for n in (ours, theirs)
    )
    path = best_path(np.abs(rows[:, None] - columns) * 10)
    assert np.abs(carry_lengths(path, ours, theirs.sum(), 1.0) - theirs).max() <= 1


@pytest.mark.parametrize("frames", [5, 30, 31, 400])
def test_carried_lengths_fill_the_recording_whatever_the_costs(frames):
    random = np.random.default_rng(frames)
    lengths = random.integers(1, 6, 30)
    carried = carry_lengths(best_path(random.random((lengths.sum(), frames))), lengths, frames, 1.0)
    assert carried.sum() == frames
    assert carried.min() >= (frames >= 30)


def test_the_finish_restores_contrast():
    random = torch.Generator().manual_seed(0)
    hiss = torch.randn(5 * RATE, generator=random) / 10
    swell = torch.sin(torch.arange(5 * RATE) / RATE * 15).exp()
    blunt, lively = hiss * swell**0.5, hiss * swell
    everywhere = torch.ones(400, dtype=torch.bool)
    finish = fit_finish(power(blunt), power(lively), everywhere, HERTZ * 0, 11_000)
    before, after, wanted = (
        float(power(w).sum(1).log().std()) for w in (blunt, finish(blunt), lively)
    )
    assert before < 0.6 * wanted
    assert after == pytest.approx(wanted, rel=0.15)


def test_descent_comes_back_from_an_overflow():
    descent = Descent({"x": torch.zeros(3)})
    for step in range(400):
        gradient = descent.parameters["x"].detach() - 0.5
        descent.step([gradient * torch.inf if step == 20 else gradient])
    assert descent.average["x"].tolist() == pytest.approx([0.5] * 3, abs=0.02)


@pytest.mark.parametrize("step_seconds", [0.001, 0.15, 0.7, 30])
@pytest.mark.parametrize("recording_seconds", [1, 10, 30])
def test_efforts_rise_and_each_has_a_version(step_seconds, recording_seconds):
    plan = plan_steps(step_seconds, recording_seconds)
    versions = sorted(version_steps(plan))
    assert TIMED_STEPS < plan["quick"] < plan["standard"] < plan["best"]
    assert {*plan.values()} <= {*versions}
    assert (versions[0], versions[-1]) == (plan["quick"], plan["best"])
    assert max(np.divide(versions[1:], versions[:-1])) < 2.1


def test_a_slower_machine_takes_fewer_steps_in_the_same_time():
    for step_seconds in (0.3, 0.6):
        assert 60 < plan_steps(step_seconds, 10)["standard"] * step_seconds < 110


def test_the_pace_is_kept_through_jitter_but_not_through_a_real_change(tmp_path):
    memory = tmp_path / "pace.json"
    assert [steady_pace(pace, memory) for pace in (0.2, 0.22, 0.18, 0.4)] == [0.2, 0.2, 0.2, 0.4]
    for damaged in ("", "[]", '{"format": 1, "step_seconds": 0}'):
        memory.write_text(damaged)
        assert steady_pace(0.3, memory) == 0.3
    assert steady_pace(0.3, tmp_path / "absent" / "pace.json") == 0.3
