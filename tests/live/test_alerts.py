import math
import random
import time

import numpy as np
import pytest

from skygauge.core.errors import UsageError
from skygauge.core.record import Record
from skygauge.live.alerts import AlertPolicy, AlertState
from skygauge.live.freeze import FreezeDetector, FreezeResult
from skygauge.live.monitor import CameraMonitor
from tests.synthetic.cameras import CLEAR, make_observation, render_live_frame

YEAR_S = 365 * 86400


def observe_covers(alert, covers, *, start_s=0, step_s=60, **keywords):
    reasons = []
    for index, cover in enumerate(covers):
        alert.observe_frame(make_observation(cover, **keywords), start_s + index * step_s)
        reasons.append(alert.reason)
    return reasons


def create_clear_alert(**policy):
    alert = AlertState(AlertPolicy(clear_after=1, **policy), 0)
    assert observe_covers(alert, [0]) == ["clear"]
    return alert


def test_alert_state_needs_consecutive_clear_frames_and_one_cloudy_frame():
    alert = AlertState(AlertPolicy(), 0)
    assert (alert.state, alert.reason) == ("cloudy", "starting")
    reasons = observe_covers(alert, [0, 0, 0.9, 0, 0, 0, 0.9])
    assert reasons == ["starting", "starting", "cloud", "cloud", "cloud", "clear", "cloud"]


def test_alert_state_applies_hysteresis():
    reasons = observe_covers(create_clear_alert(), [0.49, 0.5, 0.45, 0.4, 0.39, 0.45], uncertainty=0)
    assert reasons == ["clear", "cloud", "cloud", "cloud", "clear", "clear"]


@pytest.mark.parametrize(
    ("cover", "fields", "expected"),
    [
        (0.25, {"uncertainty": 0.24}, "clear"),
        (0.25, {"uncertainty": 0.25}, "cloud"),
        (0.0, {"uncertainty": 0.5}, "cloud"),
        (math.nan, {}, "cloud"),
        (0.0, {"uncertainty": None}, "no_cover"),
        (None, {"status": "too_dark"}, "no_cover"),
        (0.0, {"status": "error"}, "no_cover"),
    ],
)
def test_alert_state_requires_cover_plus_uncertainty_below_threshold(cover, fields, expected):
    assert observe_covers(create_clear_alert(), [cover], **fields) == [expected]


@pytest.mark.parametrize("age_s", [301, YEAR_S, -301, -YEAR_S, math.nan])
def test_alert_state_rejects_old_and_future_frames(age_s):
    alert = AlertState(AlertPolicy(clear_after=1), 0)
    assert observe_covers(alert, [0] * 5, age_s=age_s) == ["stale"] * 5
    assert not alert.is_online


def test_alert_state_expires_from_capture_time_and_old_frames_do_not_extend_it():
    alert = AlertState(AlertPolicy(clear_after=1, max_age_s=100), 0)
    observe_covers(alert, [0], age_s=40)
    assert observe_covers(alert, [0, 0], start_s=59, step_s=2, age_s=YEAR_S) == ["clear", "stale"]


@pytest.mark.parametrize(
    ("arrivals_s", "expected_s"),
    [([0, 10, 20], 300), ([0, 600, 1200], 1800), ([0, 18_000], 300), ([0, 60, 18_000, 18_060], 300)],
)
def test_max_age_is_three_usual_steps_and_ignores_outages(arrivals_s, expected_s):
    alert = AlertState(AlertPolicy(), 0)
    for now_s in arrivals_s:
        alert.observe_frame(make_observation(0), now_s)
    assert alert.max_age_s == expected_s


def test_alert_state_is_stale_if_no_frame_ever_arrives():
    alert = AlertState(AlertPolicy(), 0, sampling_interval_s=200)
    alert.advance_time(600)
    assert alert.reason == "starting"
    alert.advance_time(601)
    assert alert.reason == "stale"


def test_alert_state_does_not_become_clear_within_a_backlog():
    alert = AlertState(AlertPolicy(), 0)
    assert observe_covers(alert, [0] * 4, step_s=0, is_latest=False) == ["starting"] * 4
    assert observe_covers(alert, [0]) == ["clear"]


def test_alert_state_ignores_clear_frames_that_precede_a_cloudy_one():
    alert = AlertState(AlertPolicy(clear_after=1), 0)
    observe_covers(alert, [0.9])
    assert observe_covers(alert, [0], age_s=60) == ["cloud"]


@pytest.mark.parametrize(("recovers", "expected"), [(True, "clear"), (False, "no_cover")])
def test_observe_decode_error_is_cloudy_after_the_grace_period(recovers, expected):
    alert = create_clear_alert()
    for now_s in (10, 13):
        alert.observe_decode_error(Record(status="error", message="Truncated."), now_s)
    if recovers:
        observe_covers(alert, [0], start_s=14)
    alert.advance_time(15)
    assert alert.reason == expected


def test_stop_is_final():
    alert = create_clear_alert()
    alert.stop()
    assert observe_covers(alert, [0] * 3, step_s=1000) == ["stopped"] * 3


def test_alert_state_is_clear_only_with_evidence_for_any_event_sequence():
    generator = random.Random(0)
    clear_count = 0
    for _ in range(100):
        alert = AlertState(AlertPolicy(max_age_s=300), 0)
        now_s = 0
        fresh_frames = []
        for _ in range(60):
            now_s += generator.choice([1, 30, 60, 60, 60, 400])
            cover = generator.choice([0, 0, 0, 0, 0.3, 0.49, 1, None])
            age_s = generator.choice([0, 0, 0, 0, 100, 290, 5000, -5000])
            alert.observe_frame(make_observation(cover, age_s=age_s, is_latest=generator.random() < 0.9), now_s)
            if 0 <= age_s <= 300:
                fresh_frames.append((now_s - age_s, cover))
            if alert.state == "clear":
                clear_count += 1
                assert [cover in (0, 0.3) for _, cover in fresh_frames[-3:]] == [True] * 3
                assert now_s - max(captured_s for captured_s, _ in fresh_frames) <= 300
    assert clear_count > 100


@pytest.mark.parametrize(
    ("keywords", "name"),
    [
        ({"threshold": 50}, "threshold"),
        ({"threshold": math.nan}, "threshold"),
        ({"hysteresis": 0.5}, "hysteresis"),
        ({"max_age_s": math.inf}, "max-age"),
        ({"clear_after": 0}, "clear-after"),
    ],
)
def test_alert_policy_names_the_invalid_value(keywords, name):
    with pytest.raises(UsageError, match=f"^{name} must"):
        AlertPolicy(**keywords)


def test_get_status_is_stale_after_a_system_suspend(monkeypatch):
    monitor = CameraMonitor("roof", AlertPolicy(clear_after=1))
    monitor.observe_frame(make_observation(0))
    assert monitor.get_status().state == "clear"
    resumed_at = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: resumed_at)
    assert monitor.get_status().reason == "stale"


def test_compare_image_detects_duplicates_and_a_running_clock_over_a_frozen_image():
    detector = FreezeDetector()
    image = render_live_frame(CLEAR)
    with_clock = image.copy()
    with_clock[:10, :100] = np.uint8(255)
    assert detector.compare_image(image, 1) == FreezeResult(False, None)
    assert detector.compare_image(image.copy(), 2) == FreezeResult(True, 1)
    assert detector.compare_image(with_clock, 3) == FreezeResult(False, 1)
    assert detector.compare_image(render_live_frame(CLEAR), 4) == FreezeResult(False, None)
