import shlex
import threading

import pytest

from skygauge.core.errors import UsageError
from skygauge.live import command
from skygauge.live.alerts import AlertPolicy
from skygauge.live.command import CommandRunner, parse_command, run_command
from skygauge.live.monitor import CameraMonitor
from tests.synthetic.cameras import make_observation
from tests.synthetic.waiting import wait_until


@pytest.fixture
def monitor():
    return CameraMonitor("roof", AlertPolicy(clear_after=1))


def test_run_command_passes_values_as_text_and_withholds_secrets(monitor, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SKYGAUGE_MQTT_PASSWORD", "secret")
    source = "$(touch injected); {state}.jpg"
    monitor.observe_frame(make_observation(0.25, source=source))
    script = 'printf "%s|" "$@" "$SKYGAUGE_CLOUD_COVER" "$SKYGAUGE_MQTT_PASSWORD"'
    words = ["sh", "-c", script, "sh", "{source}", "{camera}", "{unknown}"]
    assert run_command(words, monitor.get_status())
    monitor.stop()
    assert run_command(words, monitor.get_status())
    assert caplog.messages == [f"{source}|roof|{{unknown}}|0.25||", "|roof|{unknown}|||"]
    assert not (tmp_path / "injected").exists()


def test_run_command_kills_a_command_that_hangs(monitor, monkeypatch, caplog):
    monkeypatch.setattr(command, "COMMAND_TIMEOUT_S", 0.05)
    assert not run_command(["sleep", "600"], monitor.get_status())
    assert "timeout" in caplog.text


def test_command_runner_retries_a_failing_command_without_new_frames(monitor, roof, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(command, "RETRY_INTERVAL_S", 0.05)
    ready = tmp_path / "ready"
    runner = CommandRunner(["sh", "-c", 'test -e "$0" && exec "$@"', str(ready), *shlex.split(roof.command)])
    monitor.subscribe(runner.update_status)
    thread = threading.Thread(target=runner.deliver_states, daemon=True)
    thread.start()
    wait_until(lambda: caplog.text.count("exited with status 1") >= 2)
    ready.touch()
    roof.wait_for_call("cloudy starting")
    monitor.stop()
    thread.join()
    assert roof.read_calls() == ["cloudy starting", "cloudy stopped"]


@pytest.mark.parametrize("text", ["no-such-program --password secret", "sh 'secret", " "])
def test_parse_command_rejects_without_quoting(text):
    with pytest.raises(UsageError, match="--run") as error:
        parse_command(text)
    assert "secret" not in str(error.value)
