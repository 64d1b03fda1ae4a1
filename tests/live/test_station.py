import json
import socket
import time
import uuid
from types import SimpleNamespace

import httpx
import pytest
from alpaca import exceptions, management
from alpaca.observingconditions import ObservingConditions
from alpaca.safetymonitor import SafetyMonitor
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from skygauge.live.alerts import AlertPolicy
from skygauge.live.monitor import CameraMonitor
from skygauge.web.station.server import create_station_app, load_installation_id, serve_station
from tests.synthetic.cameras import CLEAR, encode_live_jpeg, make_observation
from tests.synthetic.waiting import find_free_port, wait_until

SAFETY, CONDITIONS = "/api/v1/safetymonitor/0", "/api/v1/observingconditions/0"
PROTECTED_PATHS = ("/", "/status", "/overlay/0.jpg", "/metrics")
OPEN_PATHS = (f"{SAFETY}/issafe", "/management/apiversions", "/weather/safety", "/setup")


@pytest.fixture
def monitors():
    return [CameraMonitor(name, AlertPolicy(clear_after=1)) for name in ('<b>"east"</b>', "west")]


@pytest.fixture
def client(monitors):
    return TestClient(create_station_app(monitors, uuid.uuid4()), "http://127.0.0.1")


@pytest.fixture
def open_station(monitors, tmp_path):
    watch = SimpleNamespace(monitors=monitors, output_directory=tmp_path)
    return lambda **keywords: serve_station(watch, port=0, **{"discovery_port": find_free_port()} | keywords)


def test_alpaca_devices_follow_the_alert_state_in_the_reference_client(open_station, monitors):
    with open_station() as url:
        address = url.removeprefix("http://")
        safety = SafetyMonitor(address, 0)
        conditions = ObservingConditions(address, 0)
        assert (safety.IsSafe, conditions.TimeSinceLastUpdate("")) == (False, -1)
        with pytest.raises(exceptions.InvalidOperationException):
            _ = conditions.CloudCover
        monitors[0].observe_frame(make_observation(0.125, age_s=100))
        assert (safety.IsSafe, SafetyMonitor(address, 1).IsSafe, conditions.CloudCover) == (True, False, 12.5)
        assert 100 <= conditions.TimeSinceLastUpdate("CloudCover") < 200
        assert safety.DeviceState[0] == {"Name": "IsSafe", "Value": True}
        safety.Connect()
        assert (safety.Connected, safety.Connecting) == (True, False)
        safety.Connected = False
        assert (safety.Connected, safety.InterfaceVersion, conditions.InterfaceVersion) == (False, 3, 2)
        assert conditions.AveragePeriod == 0
        with pytest.raises(exceptions.InvalidValueException):
            conditions.SensorDescription("Nonsense")
        for read_wind in (lambda: conditions.WindSpeed, lambda: conditions.TimeSinceLastUpdate("WindSpeed")):
            with pytest.raises(exceptions.NotImplementedException):
                read_wind()
        monitors[0].stop()
        assert safety.IsSafe is False
        assert [item["Name"] for item in conditions.DeviceState] == ["TimeStamp"]
        assert management.apiversions(address) == [1]
        devices = management.configureddevices(address)
    assert [device["DeviceNumber"] for device in devices] == [0, 0, 1, 1]
    assert len({device["UniqueID"] for device in devices}) == 4
    with open_station() as url:
        assert management.configureddevices(url.removeprefix("http://")) == devices


def test_load_installation_id_differs_between_installations(tmp_path):
    assert load_installation_id(tmp_path / "a") != load_installation_id(tmp_path / "b")


@pytest.mark.parametrize(
    ("method", "path", "form"),
    [
        ("GET", "/api/V1/safetymonitor/0/issafe", None),
        ("GET", "/api/v1/SafetyMonitor/0/issafe", None),
        *(("GET", f"/api/v1/safetymonitor/{number}/issafe", None) for number in ("-1", "2", "A")),
        *(("GET", f"{SAFETY}/issafe?ClientID={text}", None) for text in ("", "%20", "-1", "x", "4294967296")),
        ("GET", f"{CONDITIONS}/sensordescription", None),
        ("PUT", f"{SAFETY}/issafe", {}),
        ("PUT", f"{SAFETY}/connected", {"connected": "True"}),
        ("PUT", f"{SAFETY}/connected", {"Connected": "1"}),
        ("PUT", f"{SAFETY}/connected", {"Connected": "True", "Extra": "x" * 10_000}),
        ("PUT", f"{CONDITIONS}/averageperiod", {"AveragePeriod": "0,5"}),
    ],
)
def test_alpaca_rejects_a_malformed_request_with_400(client, method, path, form):
    assert client.request(method, path, data=form).status_code == 400


def test_alpaca_matches_query_names_in_any_case_and_form_names_exactly(client):
    envelope = {"ErrorNumber": 0, "ErrorMessage": ""}
    response = client.get(f"{SAFETY}/issafe?clienttransactionid=7&extra=1")
    assert response.json() == envelope | {"Value": False, "ClientTransactionID": 7, "ServerTransactionID": 1}
    response = client.put(f"{SAFETY}/connected", data={"Connected": "TRUE", "clienttransactionid": "8"})
    assert response.json() == envelope | {"ClientTransactionID": 0, "ServerTransactionID": 2}


@pytest.mark.parametrize(("hours", "expected_error"), [("0", 0), ("0.0", 0), ("-1", 0x401), ("1", 0x401)])
def test_alpaca_accepts_only_an_average_period_of_zero(client, hours, expected_error):
    response = client.put(f"{CONDITIONS}/averageperiod", data={"AveragePeriod": hours})
    assert response.json()["ErrorNumber"] == expected_error


def test_answer_discovery_replies_to_the_discovery_message_only(open_station):
    address = ("127.0.0.1", find_free_port())
    with open_station(discovery_port=address[1]) as url, socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
        udp_socket.settimeout(60)
        udp_socket.sendto(b"hello", address)
        udp_socket.sendto(b"alpacadiscovery1", address)
        assert json.loads(udp_socket.recv(1024)) == {"AlpacaPort": httpx.URL(url).port}
        udp_socket.settimeout(0.1)
        with pytest.raises(TimeoutError):
            udp_socket.recv(1024)


def test_indi_route_is_safe_only_if_all_selected_cameras_are_clear(client, monitors):
    def read_flags():
        paths = ("/weather/safety", "/weather/safety/0", "/weather/safety/1", "/weather/safety/2")
        return [repr(client.get(path).json()["roof_status"]["open_ok"]) for path in paths]

    monitors[0].observe_frame(make_observation(0.12))
    assert read_flags() == ["0", "1", "0", "0"]
    assert client.get("/weather/safety").json()["roof_status"]["reasons"] == "clear (cloud cover 12%); starting"
    monitors[1].observe_frame(make_observation(0.0))
    assert read_flags() == ["1", "1", "1", "0"]


def test_metrics_omit_the_cover_of_a_stale_camera(client, monitors):
    monitors[0].observe_frame(make_observation(0.25))
    monitors[1].observe_frame(make_observation(0.0, age_s=9999))
    families = text_string_to_metric_families(client.get("/metrics").text)
    values = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert values["skygauge_cloud_cover_ratio", monitors[0].name] == 0.25
    assert ("skygauge_cloud_cover_ratio", "west") not in values
    assert [values["skygauge_safe", monitor.name] for monitor in monitors] == [1, 0]
    assert values["skygauge_reason", "west", "stale"] == 1


@pytest.mark.parametrize(
    ("settings", "headers", "expected_status"),
    [
        ({"token": "key", "is_local": False}, {}, 401),
        ({"token": "key", "is_local": False}, {"Authorization": "Bearer wrong"}, 401),
        ({"token": "key", "is_local": False}, {"Authorization": "Bearer key"}, 200),
        ({"is_local": False}, {}, 403),
        ({"is_local": True}, {"Host": "rebound.invalid"}, 403),
        ({"is_local": True}, {}, 200),
    ],
)
def test_create_station_app_opens_only_the_device_routes(monitors, settings, headers, expected_status):
    monitors[0].set_overlay(b"overlay")
    client = TestClient(create_station_app(monitors, uuid.uuid4(), **settings), "http://127.0.0.1", headers=headers)
    assert [client.get(path).status_code for path in PROTECTED_PATHS] == [expected_status] * 4
    assert [client.get(path).status_code for path in OPEN_PATHS] == [200] * 4


def test_serve_station_restores_the_history_after_a_restart(create_watch, frames, wait_for_records):
    with create_watch(frames):
        (frames / "a.jpg").write_bytes(b"")
        time.sleep(0.3)  # a file that predates the watch has no arrival time
        (frames / "a.jpg").write_bytes(encode_live_jpeg(CLEAR))
        [record] = wait_for_records(1)
    watch = create_watch(frames)
    with serve_station(watch, port=0, discovery_port=find_free_port()) as url, watch:
        [(timestamp, cover)] = wait_until(lambda: httpx.get(f"{url}/status").json()["cameras"][0]["history"])
    assert cover == record.cloud_cover
    assert time.time() - timestamp < 600


def test_live_page_asks_for_the_token_fits_a_phone_and_drops_clear_when_disconnected(browser, open_station, monitors):
    monitors[0].observe_frame(make_observation(0.12, star_count=0))
    monitors[0].set_overlay(encode_live_jpeg(CLEAR))
    monitors[0].extend_history([(time.time() - 3600, 0.5)])
    with browser.new_page(viewport={"width": 360, "height": 740}) as page:
        with open_station(token="key") as url:
            page.goto(url)
            page.fill("#token", "key")
            page.click("button")
            page.wait_for_selector("article img[src]")
            assert page.locator(".name").all_inner_texts() == [monitor.name for monitor in monitors]
            assert page.locator(".state").all_inner_texts() == ["Clear", "Cloudy"]
            assert page.locator("article").first.locator("dd").all_inner_texts()[1:] == ["12%", "0"]
            assert page.locator(".line").first.get_attribute("d").endswith(" 50.0h0")
            assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.wait_for_selector("#connection")
        assert page.locator(".state").all_inner_texts() == ["Unknown", "Unknown"]
