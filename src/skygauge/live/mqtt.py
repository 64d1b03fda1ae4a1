"""Publication of a camera's records, alert state and overlay to an MQTT broker."""

import hashlib
import json
import ssl
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from skygauge.core.errors import UsageError, format_exception_message
from skygauge.core.record import Record
from skygauge.live.home_assistant import HEARTBEAT_INTERVAL_S, build_discovery_messages, format_topic
from skygauge.live.monitor import CameraStatus
from skygauge.live.outages import OutageLogger

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_S = 20  # a broker publishes the will after 1.5 times this much silence


@dataclass(frozen=True)
class Broker:
    """The address and credentials of an MQTT broker."""

    host: str
    port: int
    uses_tls: bool = False
    username: str | None = None
    password: str | None = field(default=None, repr=False)


def parse_broker_url(url: str, password: str | None = None) -> Broker:
    """Parse ``[mqtt[s]://][user[:password]@]host[:port]``. A `password` argument overrides that in the URL.

    Raises
    ------
    UsageError
        If `url` has another form. It may contain a secret, so the message does not quote it.
    """
    error = UsageError("--mqtt must be mqtt://user@host:port or mqtts://user@host:port; user and port are optional.")
    try:
        parts = urlsplit(url if "://" in url else f"mqtt://{url}")
        port = parts.port
    except ValueError:
        raise error from None
    if not parts.hostname or parts.scheme not in DEFAULT_PORTS or "@" in parts.path + parts.query + parts.fragment:
        raise error
    return Broker(
        host=parts.hostname,
        port=port or DEFAULT_PORTS[parts.scheme],
        uses_tls=parts.scheme == "mqtts",
        username=unquote(parts.username) if parts.username else None,
        password=password or unquote(parts.password or ""),
    )


class _RetainingClient:
    """A connection that keeps the broker's retained messages equal to its own, across outages.

    Messages have QoS 0. With QoS 1, Paho would resend an unacknowledged ``clear`` after a newer ``cloudy``.
    """

    def __init__(self, broker: Broker, identity: str, will: tuple[str, str], outages: OutageLogger) -> None:
        from paho.mqtt import client as paho

        self._broker = broker
        self._outages = outages
        self._lock = threading.Lock()
        self._retained: dict[str, str | bytes] = {}
        self._is_connected = False
        # With a stable id the broker ends the previous session, and publishes its will, before the new one starts.
        # MQTT 3.1.1 guarantees only 23 alphanumeric characters.
        client_id = "skygauge" + hashlib.sha256(ascii((identity, will[0])).encode()).hexdigest()[:15]
        self._client = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id=client_id)
        self._client.on_connect = self._handle_connect
        self._client.on_connect_fail = self._handle_connect_failure
        self._client.on_disconnect = self._handle_disconnect
        if broker.username:
            self._client.username_pw_set(broker.username, broker.password)
        if broker.uses_tls:
            self._client.tls_set()
        self._client.will_set(*will, qos=1, retain=True)
        self._client.reconnect_delay_set(1, 15)

    def connect(self) -> None:
        self._client.connect_async(self._broker.host, self._broker.port, KEEPALIVE_S)
        self._client.loop_start()

    def publish(self, topic: str, payload: str | bytes, *, repeat: bool = False) -> None:
        with self._lock:
            if repeat or self._retained.get(topic) != payload:
                self._retained[topic] = payload
                if self._is_connected:
                    self._client.publish(topic, payload, retain=True)

    def disconnect(self) -> None:
        self._client.disconnect()  # queued after the pending messages
        self._client.loop_stop()

    def _handle_connect(self, _client: Any, _userdata: Any, _flags: Any, reason_code: Any, _properties: Any) -> None:
        if reason_code.is_failure:
            self._outages.report_failure(f"The connection was refused: {reason_code}.")
            return
        self._outages.report_success()
        with self._lock:
            self._is_connected = True
            for topic, payload in self._retained.items():
                self._client.publish(topic, payload, retain=True)

    def _handle_connect_failure(self, *_arguments: Any) -> None:
        error = sys.exception()  # Paho calls this from its exception handler
        if isinstance(error, ssl.SSLCertVerificationError):
            message = f"The TLS certificate is not trusted: {error.verify_message}. Set SSL_CERT_FILE to its CA's file."
        else:
            message = f"The connection failed: {format_exception_message(error) if error else 'no response'}."
        self._outages.report_failure(message)

    def _handle_disconnect(self, *_arguments: Any) -> None:
        self._is_connected = False


def _format_alert(state: str, reason: str, message: str, frame_time: str | None) -> str:
    return json.dumps({"state": state, "reason": reason, "message": message, "frame_time": frame_time})


class MqttPublisher:
    """Publishes one camera's status as retained messages. Use it as a context manager.

    A connection has only one will, so there are two: if the process dies, one sets the availability to ``offline``
    and the other sets the alert to ``cloudy``.

    Parameters
    ----------
    broker : Broker
    name : str
        The camera's name, from which the topics are derived.
    source_id : str
        Text that identifies the camera's source across restarts. Its hash is the client id.
    forecast_leads_min : sequence of float, default ()
        The lead times that get Home Assistant sensors.
    """

    def __init__(self, broker: Broker, name: str, source_id: str, forecast_leads_min: Sequence[float] = ()) -> None:
        self._name = name
        outages = OutageLogger(f"MQTT broker {broker.host}:{broker.port}")
        offline_will = (format_topic(name, "availability"), "offline")
        alert_will = (format_topic(name, "alert"), _format_alert("cloudy", "stopped", "The connection was lost.", None))
        self._record_client = _RetainingClient(broker, source_id, offline_will, outages)
        self._alert_client = _RetainingClient(broker, source_id, alert_will, outages)
        self._record: Record | None = None
        self._heartbeat_at_s = 0.0
        for topic, payload in build_discovery_messages(name, forecast_leads_min).items():
            self._record_client.publish(topic, payload)

    def __enter__(self) -> MqttPublisher:
        self._alert_client.connect()
        self._record_client.connect()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._alert_client.disconnect()
        self._record_client.disconnect()

    def update_status(self, status: CameraStatus) -> None:
        """Publish the parts of `status` that changed. This does not block."""
        is_heartbeat = time.monotonic() >= self._heartbeat_at_s
        if is_heartbeat:
            self._heartbeat_at_s = time.monotonic() + HEARTBEAT_INTERVAL_S
        frame_time = status.frame_time.isoformat(timespec="seconds") if status.frame_time else None
        alert = _format_alert(status.state, status.reason, status.message, frame_time)
        self._alert_client.publish(format_topic(self._name, "alert"), alert, repeat=is_heartbeat)
        if status.record is not None and status.record is not self._record:
            self._record = status.record
            payload = json.dumps(status.record.to_dict())
            self._record_client.publish(format_topic(self._name, "state"), payload, repeat=True)
        availability = "online" if status.is_online else "offline"
        self._record_client.publish(format_topic(self._name, "availability"), availability)
        if status.overlay_jpeg:
            self._record_client.publish(format_topic(self._name, "overlay"), status.overlay_jpeg)
