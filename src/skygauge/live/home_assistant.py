"""MQTT topic names, and the discovery messages that describe a camera to Home Assistant.

The entity options are those of https://www.home-assistant.io/integrations/image.mqtt/ and its sibling platforms.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any

DISCOVERY_PREFIX = "homeassistant"
HEARTBEAT_INTERVAL_S = 30  # between repetitions of an unchanged alert message

_MEASUREMENT = {"state_class": "measurement"}
_PERCENTAGE = _MEASUREMENT | {"unit_of_measurement": "%", "icon": "mdi:cloud-percent"}


def _format_percentage_template(expression: str) -> str:
    # Home Assistant shows a sensor as unknown when its template renders None.
    return f"{{{{ none if {expression} is none else (100 * {expression}) | round(1) }}}}"


_RECORD_SENSORS: dict[str, dict[str, str]] = {
    "cloud_cover": _PERCENTAGE | {"value_template": _format_percentage_template("value_json.cloud_cover")},
    "oktas": _MEASUREMENT | {"icon": "mdi:circle-slice-3"},
    "condition": {"icon": "mdi:weather-partly-cloudy"},
    "light": {"icon": "mdi:theme-light-dark"},
    "wind_from": {"unit_of_measurement": "°", "icon": "mdi:compass-outline"},
    "star_count": _MEASUREMENT | {"icon": "mdi:star-four-points"},
    "status": {"entity_category": "diagnostic"},
}


def format_topic_name(name: str) -> str:
    """Return the camera name `name` as one topic level. A hash keeps non-ASCII names distinct."""
    slug = re.sub(r"[^a-z0-9]+", "_", name.casefold()).strip("_")
    if slug and name.isascii():
        return slug
    return f"{slug}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}".lstrip("_")


def format_topic(name: str, leaf: str) -> str:
    """Return the topic `leaf` (state, alert, availability or overlay) of the camera `name`."""
    return f"skygauge/{format_topic_name(name)}/{leaf}"


def build_discovery_messages(name: str, forecast_leads_min: Sequence[float] = ()) -> dict[str, str]:
    """Return the retained JSON payloads, by topic, that register a camera as one device.

    Parameters
    ----------
    name : str
        The camera's name.
    forecast_leads_min : sequence of float, default ()
        The lead times in the records' `forecast` lists. Each gets a cover and a sun occlusion sensor.
    """
    node_id = f"skygauge_{format_topic_name(name)}"
    availability = {"availability_topic": format_topic(name, "availability")}
    record_source = availability | {"state_topic": format_topic(name, "state")}
    # The alert entities have no availability topic: an offline camera must read as unsafe, not as unavailable.
    alert_source = {"state_topic": format_topic(name, "alert")}
    entities: dict[tuple[str, str], dict[str, Any]] = {
        ("sensor", field): record_source | {"value_template": f"{{{{ value_json.{field} }}}}"} | options
        for field, options in _RECORD_SENSORS.items()
    }
    for index, lead_min in enumerate(forecast_leads_min):
        for field in ("cloud_cover", "sun_occlusion"):
            expression = f"(value_json.forecast[{index}].{field} if value_json.forecast else none)"
            entities["sensor", f"{field}_{lead_min:g}min".replace(".", "_")] = {
                **record_source,
                **_PERCENTAGE,
                "name": f"{field.replace('_', ' ').capitalize()} in {lead_min:g} min",
                "value_template": _format_percentage_template(expression),
            }
    entities["binary_sensor", "safety"] = {
        **alert_source,
        "device_class": "safety",  # ON means unsafe
        "value_template": "{{ 'OFF' if value_json.state == 'clear' else 'ON' }}",
        "expire_after": 4 * HEARTBEAT_INTERVAL_S,
    }
    entities["sensor", "reason"] = alert_source | {"value_template": "{{ value_json.reason }}", "icon": "mdi:telescope"}
    entities["sensor", "last_frame"] = {
        **alert_source,
        "device_class": "timestamp",
        "value_template": "{{ value_json.frame_time }}",
    }
    entities["image", "overlay"] = {
        **availability,
        "image_topic": format_topic(name, "overlay"),
        "content_type": "image/jpeg",
    }
    device = {"identifiers": [node_id], "name": name, "manufacturer": "skygauge"}
    return {
        f"{DISCOVERY_PREFIX}/{platform}/{node_id}/{object_id}/config": json.dumps(
            {"name": object_id.replace("_", " ").capitalize(), "unique_id": f"{node_id}_{object_id}", "device": device}
            | options
        )
        for (platform, object_id), options in entities.items()
    }
