"""The sun and the forecast along one camera's sequence of results."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from skygauge.camera.lens import direction
from skygauge.camera.nowcast import Nowcaster, Observation, Point
from skygauge.camera.segmentation import SkyMaps, apply_sigmoid
from skygauge.camera.sun import compute_sun_position
from skygauge.core.arrays import BoolMap, Size
from skygauge.media.frame import Frame
from skygauge.pipeline.result import Sky, join_messages
from skygauge.pipeline.settings import Settings
from skygauge.pipeline.sun_fields import compute_fields_at_position

MAX_SUN_AGE_S = 600.0  # the sun moves by 2.5 degrees in this time


class SunForecastTracker:
    """Remembers where the sun's disc was last seen, and runs the nowcast if the settings ask for one.

    Parameters
    ----------
    settings : Settings
    size : (int, int)
        Width and height of the source frames.
    """

    def __init__(self, settings: Settings, size: Size) -> None:
        self._settings = settings
        self._size = size
        self._nowcaster: Nowcaster | None = None
        self._last_sun: tuple[float, Point] | None = None  # offset in seconds and position

    def fill_hidden_sun(
        self, sky: Sky, maps: SkyMaps, sky_mask: BoolMap, offset_s: float, *, camera_moved: bool
    ) -> Sky:
        """Return `sky` with the sun where it was last seen, if its position is neither computed nor visible."""
        lens = self._settings.camera.lens
        is_computed = lens is not None and lens.oriented and sky.sun_azimuth is not None
        if camera_moved or is_computed:
            self._last_sun = None
        elif sky.sun_x is not None and sky.sun_y is not None:
            self._last_sun = offset_s, (sky.sun_x, sky.sun_y)
        elif self._last_sun and 0 <= offset_s - self._last_sun[0] <= MAX_SUN_AGE_S and sky.light != "night":
            position = self._last_sun[1]
            return replace(sky, **compute_fields_at_position(maps, sky_mask, self._size, lens, position))
        return sky

    def add_forecast(self, sky: Sky, frame: Frame, maps: SkyMaps, sky_mask: BoolMap) -> Sky:
        """Return `sky` with its `forecast` and `nowcast`, if the settings have lead times."""
        leads_min = self._settings.forecast_leads_min
        if not leads_min or frame.offset_s is None or sky.cloud_cover is None:
            return sky
        self._nowcaster = self._nowcaster or Nowcaster(leads_min, self._settings.camera.lens, self._size)
        observation = Observation(
            offset_s=frame.offset_s,
            cloud_probability=apply_sigmoid(maps.cloud[::2, ::2]),
            brightness=maps.rgb[::2, ::2, 1] / np.float32(255),
            sky=sky_mask[::2, ::2].astype(np.float32),
            cloud_cover=sky.cloud_cover,
            motion=sky.motion,
            sun_occlusion=sky.sun_occlusion,
            sun_positions=self._predict_sun_positions(sky, frame),
        )
        if (result := self._nowcaster.predict(observation)) is None:
            return replace(sky, message=join_messages(sky.message, "The forecast starts with the next frame."))
        return replace(sky, forecast=result[0], nowcast=result[1])

    def _predict_sun_positions(self, sky: Sky, frame: Frame) -> dict[float, Point]:
        """Return the sun's source pixel now and at each lead time at which it is still in view."""
        if sky.sun_x is None or sky.sun_y is None:
            return {}
        leads_min = (0.0, *self._settings.forecast_leads_min)
        lens = self._settings.camera.lens
        location = self._settings.camera.location or frame.location
        time = datetime.fromisoformat(sky.time) if sky.time else None
        if lens and lens.oriented and location and time and time.tzinfo:
            angles = np.array([compute_sun_position(time + timedelta(minutes=lead), location) for lead in leads_min])
            x, y, in_view = lens.project_directions(direction(*angles.T), self._size)
            if np.hypot(x[0] - sky.sun_x, y[0] - sky.sun_y) < 0.01 * max(self._size):  # the record's sun is this one
                is_visible = in_view & (angles[:, 1] >= 0)
                return {lead: (x[index], y[index]) for index, lead in enumerate(leads_min) if is_visible[index]}
        return dict.fromkeys(leads_min, (sky.sun_x, sky.sun_y))
