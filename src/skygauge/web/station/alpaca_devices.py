"""The members of the ASCOM SafetyMonitor (version 3) and ObservingConditions (version 2) interfaces."""

import uuid
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from enum import IntEnum
from importlib.metadata import version
from typing import Any, ClassVar

from skygauge.live.monitor import CameraMonitor

UNSUPPORTED_SENSORS = (
    *("dewpoint", "humidity", "pressure", "rainrate", "skybrightness", "skyquality", "skytemperature", "starfwhm"),
    *("temperature", "winddirection", "windgust", "windspeed"),  # ASCOM's wind is that at the ground, not cloud drift
)


class ErrorNumber(IntEnum):
    """ASCOM error numbers."""

    NOT_IMPLEMENTED = 0x400
    INVALID_VALUE = 0x401
    INVALID_OPERATION = 0x40B
    ACTION_NOT_IMPLEMENTED = 0x40C


class DeviceError(Exception):
    """A request that was understood and failed. It is answered with HTTP 200 and an error number."""

    def __init__(self, number: ErrorNumber, message: str) -> None:
        super().__init__(message)
        self.number = number


class BadRequestError(Exception):
    """A request with a missing or malformed parameter. It is answered with HTTP 400."""


class Parameters:
    """A request's parameters. Names are case-sensitive in a PUT body, and not in a GET query."""

    def __init__(self, values: Mapping[str, str], *, is_case_sensitive: bool) -> None:
        self._normalize_name: Callable[[str], str] = str if is_case_sensitive else str.casefold
        self._values = {self._normalize_name(name): value for name, value in values.items()}

    def get_text(self, name: str, default: str | None = None) -> str:
        """Return a parameter, or `default`. Raises `BadRequestError` if there is neither."""
        if (value := self._values.get(self._normalize_name(name), default)) is None:
            raise BadRequestError(f"The parameter {name} is missing.")
        return value

    def get_bool(self, name: str) -> bool:
        """Return a required Boolean parameter."""
        if (text := self.get_text(name).casefold()) not in ("true", "false"):
            raise BadRequestError(f"{name} must be True or False.")
        return text == "true"

    def get_float(self, name: str) -> float:
        """Return a required numeric parameter."""
        try:
            return float(self.get_text(name))
        except ValueError:
            raise BadRequestError(f"{name} must be a number.") from None

    def get_id(self, name: str) -> int:
        """Return an optional uint32 parameter, which defaults to 0."""
        text = self.get_text(name, "0")
        if not (text.isascii() and text.isdecimal() and len(text) <= 10 and int(text) < 1 << 32):
            raise BadRequestError(f"{name} must be an integer from 0 to 4294967295.")
        return int(text)


# Maps a request's parameters to the response's Value, or to None if the member has none.
type Member = Callable[[Parameters], Any]


def _reject_with(number: ErrorNumber, name: str) -> Member:
    def reject(_parameters: Parameters) -> None:
        raise DeviceError(number, f"{name} is not implemented.")

    return reject


class Device:
    """The members that all Alpaca devices have.

    The Connected flag does not gate the other members, because INDI's Alpaca driver never connects.

    Parameters
    ----------
    monitor : CameraMonitor
    installation_id : UUID
        The namespace of the device's UniqueID.

    Attributes
    ----------
    members : dict
        Maps (HTTP method, lower-case member name) to its handler.
    """

    device_type: ClassVar[str]
    interface_version: ClassVar[int]
    description: ClassVar[str]

    def __init__(self, monitor: CameraMonitor, installation_id: uuid.UUID) -> None:
        self.name = f"skygauge {monitor.name}"
        self.unique_id = str(uuid.uuid5(installation_id, ascii((self.device_type, monitor.name))))
        self._monitor = monitor
        self._is_connected = False
        full_version = version("skygauge")
        self.members: dict[tuple[str, str], Member] = {
            ("GET", "connected"): lambda _: self._is_connected,
            ("PUT", "connected"): lambda parameters: self._set_connected(parameters.get_bool("Connected")),
            ("PUT", "connect"): lambda _: self._set_connected(True),
            ("PUT", "disconnect"): lambda _: self._set_connected(False),
            ("GET", "connecting"): lambda _: False,
            ("GET", "name"): lambda _: self.name,
            ("GET", "description"): lambda _: self.description,
            ("GET", "driverinfo"): lambda _: f"skygauge {full_version}",
            ("GET", "driverversion"): lambda _: ".".join(full_version.split(".")[:2]),
            ("GET", "interfaceversion"): lambda _: self.interface_version,
            ("GET", "supportedactions"): lambda _: [],
            ("GET", "devicestate"): lambda _: self._get_device_state(),
            ("PUT", "action"): _reject_with(ErrorNumber.ACTION_NOT_IMPLEMENTED, "Action"),
        }
        for member in ("commandblind", "commandbool", "commandstring"):
            self.members["PUT", member] = _reject_with(ErrorNumber.NOT_IMPLEMENTED, member)

    def _set_connected(self, is_connected: bool) -> None:
        self._is_connected = is_connected

    def _get_operational_properties(self) -> dict[str, Any]:
        raise NotImplementedError

    def _get_device_state(self) -> list[dict[str, Any]]:
        timestamp = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        properties = self._get_operational_properties() | {"TimeStamp": timestamp}
        return [{"Name": name, "Value": value} for name, value in properties.items() if value is not None]


class SafetyMonitor(Device):
    """IsSafe is true exactly when the alert state is clear."""

    device_type = "SafetyMonitor"
    interface_version = 3
    description = "Safe while fresh camera frames show a clear sky"

    def __init__(self, monitor: CameraMonitor, installation_id: uuid.UUID) -> None:
        super().__init__(monitor, installation_id)
        self.members["GET", "issafe"] = lambda _: self._is_safe()

    def _is_safe(self) -> bool:
        return self._monitor.get_status().state == "clear"

    def _get_operational_properties(self) -> dict[str, Any]:
        return {"IsSafe": self._is_safe()}


class ObservingConditions(Device):
    """CloudCover is the latest fresh cover in percent. No other sensor is implemented."""

    device_type = "ObservingConditions"
    interface_version = 2
    description = "Cloud cover from a sky camera"

    def __init__(self, monitor: CameraMonitor, installation_id: uuid.UUID) -> None:
        super().__init__(monitor, installation_id)
        self.members |= {
            ("GET", "cloudcover"): lambda _: self._require_cloud_cover(),
            ("GET", "averageperiod"): lambda _: 0.0,
            ("PUT", "averageperiod"): self._set_average_period,
            ("GET", "timesincelastupdate"): self._get_time_since_update,
            ("GET", "sensordescription"): self._get_sensor_description,
            ("PUT", "refresh"): lambda _: None,
        }
        for sensor in UNSUPPORTED_SENSORS:
            self.members["GET", sensor] = _reject_with(ErrorNumber.NOT_IMPLEMENTED, sensor)

    def _get_cloud_cover(self) -> float | None:
        cover = self._monitor.get_status().cloud_cover
        return None if cover is None else round(100 * cover, 2)

    def _require_cloud_cover(self) -> float:
        if (cover := self._get_cloud_cover()) is None:  # after NOT_IMPLEMENTED a client would stop asking
            raise DeviceError(ErrorNumber.INVALID_OPERATION, "No fresh frame has a cloud cover.")
        return cover

    def _get_operational_properties(self) -> dict[str, Any]:
        return {"CloudCover": self._get_cloud_cover()}

    def _set_average_period(self, parameters: Parameters) -> None:
        if (hours := parameters.get_float("AveragePeriod")) != 0:
            raise DeviceError(ErrorNumber.INVALID_VALUE, f"AveragePeriod must be 0, got {hours}.")

    def _get_time_since_update(self, parameters: Parameters) -> float:
        _check_sensor_name(parameters.get_text("SensorName") or "CloudCover")  # empty means any sensor
        age_s = self._monitor.get_status().frame_age_s
        return -1.0 if age_s is None else round(max(0.0, age_s), 3)

    def _get_sensor_description(self, parameters: Parameters) -> str:
        _check_sensor_name(parameters.get_text("SensorName"))
        return "The percentage of the visible sky that a neural network classifies as cloud"


def _check_sensor_name(name: str) -> None:
    if name.casefold() in UNSUPPORTED_SENSORS:
        raise DeviceError(ErrorNumber.NOT_IMPLEMENTED, f"{name} is not implemented.")
    if name.casefold() != "cloudcover":
        raise DeviceError(ErrorNumber.INVALID_VALUE, f"SensorName must be an ObservingConditions sensor, got {name!r}.")
