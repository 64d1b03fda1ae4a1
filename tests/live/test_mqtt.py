import io
import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from datetime import datetime, timedelta

import jinja2.sandbox
import pytest
from paho.mqtt import client as paho
from PIL import Image

from skygauge.live import alerts
from skygauge.live.alerts import AlertPolicy
from skygauge.live.home_assistant import format_topic_name
from skygauge.live.monitor import CameraMonitor
from skygauge.live.mqtt import MqttPublisher, parse_broker_url
from tests.synthetic.cameras import CLEAR, OVERCAST, encode_live_jpeg, make_observation, write_certificate
from tests.synthetic.waiting import find_free_port, is_listening, wait_until


class Mosquitto:
    """A broker with a plain and a TLS listener, and a subscriber that keeps each topic's last payload."""

    def __init__(self, program, directory):
        self.port = find_free_port()
        self.tls_port = find_free_port()
        self.url = f"mqtt://sky:brokersecret@127.0.0.1:{self.port}"
        self.certificate = write_certificate(directory / "broker.pem")
        self.log_path = directory / "broker.log"
        self.payloads = {}
        self._command = [program, "-c", directory / "broker.conf"]
        self._stack = ExitStack()
        subprocess.run(["mosquitto_passwd", "-c", "-b", directory / "passwords", "sky", "brokersecret"], check=True)
        (directory / "broker.conf").write_text(
            f"user root\npassword_file {directory}/passwords\nlistener {self.port} 127.0.0.1\n"
            f"listener {self.tls_port} 127.0.0.1\ncertfile {self.certificate}\nkeyfile {directory}/broker.key\n"
        )

    def start(self):
        with self.log_path.open("w") as log_file:
            process = self._stack.enter_context(subprocess.Popen(self._command, stderr=log_file))
        self._stack.callback(process.kill)
        wait_until(lambda: is_listening(self.tls_port))
        self.payloads.clear()
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.on_message = lambda _client, _data, message: self.payloads.update({message.topic: message.payload})
        client.username_pw_set("sky", "brokersecret")
        client.connect("127.0.0.1", self.port)
        client.subscribe("#")
        client.loop_start()
        self._stack.callback(client.loop_stop)
        self._stack.callback(client.disconnect)

    def stop(self):
        self._stack.close()

    def get_config(self, platform, object_id, node="roof_1"):
        return json.loads(
            wait_until(lambda: self.payloads.get(f"homeassistant/{platform}/skygauge_{node}/{object_id}/config"))
        )

    def render_entity(self, object_id, platform="sensor"):
        """Return the entity's state as Home Assistant would render it."""
        config = self.get_config(platform, object_id)
        value = json.loads(wait_until(lambda: self.payloads.get(config["state_topic"])))
        return jinja2.sandbox.SandboxedEnvironment().from_string(config["value_template"]).render(value_json=value)

    def wait_for_state(self, reason, safety, availability):
        wait_until(lambda: self.render_entity("reason") == reason)
        wait_until(lambda: self.payloads.get("skygauge/roof_1/availability") == availability)
        assert self.render_entity("safety", "binary_sensor") == safety


@pytest.fixture
def broker(tmp_path):
    if (program := shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")) is None:
        pytest.skip("mosquitto is not installed")
    broker = Mosquitto(program, tmp_path)
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture
def monitor():
    return CameraMonitor("Roof #1", AlertPolicy(clear_after=1))


def test_watch_publishes_home_assistant_entities_that_follow_the_camera(create_watch, broker, tmp_path, monkeypatch):
    path = tmp_path / "latest.jpg"
    with create_watch(path, mqtt_url=broker.url, name="Roof #1") as watch:
        broker.wait_for_state("starting", "ON", b"offline")
        path.write_bytes(encode_live_jpeg(CLEAR))
        broker.wait_for_state("clear", "OFF", b"online")
        status = watch.get_status()
        assert float(broker.render_entity("cloud_cover")) == pytest.approx(100 * status.cloud_cover, abs=0.06)
        assert broker.render_entity("last_frame") == status.frame_time.isoformat(timespec="seconds")
        assert json.loads(broker.payloads["skygauge/roof_1/state"]) == status.record.to_dict()
        overlay = wait_until(lambda: broker.payloads.get(broker.get_config("image", "overlay")["image_topic"]))
        assert Image.open(io.BytesIO(overlay)).size == (320, 200)
        monkeypatch.setattr(alerts, "MIN_DEFAULT_MAX_AGE_S", 0.0)
        broker.wait_for_state("stale", "ON", b"offline")
    broker.wait_for_state("stopped", "ON", b"offline")
    assert "secret" not in str(broker.payloads)


def test_watch_publishes_the_forecast(create_watch, broker, frames):
    for index in range(2):
        capture_time = datetime.now() - timedelta(seconds=60 - 60 * index)
        (frames / f"{index}.jpg").write_bytes(encode_live_jpeg(OVERCAST, capture_time))
    with create_watch(frames, mqtt_url=broker.url, name="Roof #1", options={"forecast": [5]}):
        wait_until(lambda: broker.render_entity("cloud_cover_5min") != "None")
        assert float(broker.render_entity("cloud_cover_5min")) > 90


def test_watch_command_leaves_an_unsafe_state_when_it_is_killed(spawn, broker, tmp_path):
    (tmp_path / "latest.jpg").write_bytes(encode_live_jpeg(CLEAR))
    options = ["--model", "fast", "--settle", 0, "--clear-after", 1, "--name", "Roof #1", "--mqtt", broker.url]
    process = spawn("watch", "latest.jpg", *options)
    broker.wait_for_state("clear", "OFF", b"online")
    process.kill()
    broker.wait_for_state("stopped", "ON", b"offline")


def test_mqtt_publisher_renders_forecasts_and_restores_the_state_after_an_outage(broker, monitor):
    forecast = [
        {"lead_min": 0.5, "cloud_cover": 0.3, "sun_occlusion": None},
        {"lead_min": 5, "cloud_cover": 0.6, "sun_occlusion": 0.9},
    ]
    with MqttPublisher(parse_broker_url(broker.url), monitor.name, "source", [0.5, 5]) as publisher:
        monitor.subscribe(publisher.update_status)
        monitor.observe_frame(make_observation(0.1, forecast=forecast, star_count=12))
        broker.wait_for_state("clear", "OFF", b"online")
        names = ["cloud_cover_0_5min", "sun_occlusion_0_5min", "cloud_cover_5min", "sun_occlusion_5min", "star_count"]
        assert [broker.render_entity(name) for name in names] == ["30.0", "None", "60.0", "90.0", "12"]
        broker.stop()
        monitor.observe_frame(make_observation(0.9))
        broker.start()
        broker.wait_for_state("cloud", "ON", b"online")
        assert [broker.render_entity(name) for name in ("cloud_cover", "cloud_cover_5min")] == ["90.0", "None"]


def test_mqtt_publisher_has_stable_client_ids(broker, monitor):
    def read_client_ids():
        return [word for word in broker.log_path.read_text().split() if word.startswith("skygauge")]

    for run_count in (1, 2):
        with MqttPublisher(parse_broker_url(broker.url), monitor.name, "source"):
            wait_until(lambda: broker.log_path.read_text().count(" as skygauge") == 2 * run_count)  # noqa: B023
    assert len(set(read_client_ids())) == 2


def test_mqtt_publisher_verifies_the_certificate_of_mqtts(broker, monitor, monkeypatch, caplog):
    address = parse_broker_url(f"mqtts://sky@127.0.0.1:{broker.tls_port}", "brokersecret")
    with MqttPublisher(address, monitor.name, "source"):
        wait_until(lambda: "certificate is not trusted" in caplog.text)
    assert not broker.payloads
    monkeypatch.setenv("SSL_CERT_FILE", str(broker.certificate))
    with MqttPublisher(address, monitor.name, "source") as publisher:
        monitor.subscribe(publisher.update_status)
        broker.wait_for_state("starting", "ON", b"offline")


def test_format_topic_name_removes_wildcards_and_keeps_other_scripts_distinct():
    assert format_topic_name("Roof #1/+") == "roof_1"
    assert format_topic_name("東") != format_topic_name("西")
