"""The star count of a night frame, and the correction of a clear sky that has no stars."""

import cv2

from skygauge.camera.stars import count_stars, has_moon, is_all_sky_view
from skygauge.core.arrays import BoolMap, get_image_size
from skygauge.core.record import Condition, Light, RecordFields
from skygauge.media.frame import Frame
from skygauge.media.resize import resize_image

# Dust on the dome gives an overcast sky a few point sources. In the training and validation frames of LenghuSky-8,
# 67 of 69 clear skies without a visible moon have at least this many.
MIN_CLEAR_STAR_COUNT = 5
MIN_NIGHT_EXPOSURE_S = 5.0  # a sky camera exposes for milliseconds by day


def correct_light(frame: Frame, light: Light) -> Light:
    """Return "night" for a long exposure, which looks like day once it is stretched, and else the network's `light`."""
    return "night" if (frame.exposure_time_s or 0) >= MIN_NIGHT_EXPOSURE_S else light


def compute_star_fields(
    frame: Frame, sky: BoolMap, *, light: Light, condition: Condition, has_fisheye: bool
) -> RecordFields:
    """Return the record fields that the stars set or change.

    Parameters
    ----------
    frame : Frame
    sky : bool array
        Where the sky is, on any grid that spans the frame. It must not be empty.
    light, condition : str
        The record's values so far.
    has_fisheye : bool
        Whether a fisheye lens is declared. If not, an all-sky view is detected from the image.

    Returns
    -------
    RecordFields
        Empty unless `light` is "night"; else `star_count`. If a moonless all-sky view is "clear" with fewer than
        `MIN_CLEAR_STAR_COUNT` stars, also the fields of an overcast sky, and a message. If it is "partial", the
        maximum `uncertainty` and a message.
    """
    if light != "night":
        return {}
    gray = frame.full_gray() if frame.full_gray else cv2.cvtColor(frame.full(), cv2.COLOR_RGB2GRAY)
    star_count = count_stars(gray, sky)
    if condition == "overcast" or star_count >= MIN_CLEAR_STAR_COUNT:
        return {"star_count": star_count}
    reduced_gray = resize_image(gray, get_image_size(sky))
    # A webcam's exposure is too short for stars, and so is an all-sky camera's under the moon.
    if not (has_fisheye or is_all_sky_view(reduced_gray, sky)) or has_moon(reduced_gray, sky):
        return {"star_count": star_count}
    if condition == "partial":  # the maximum uncertainty keeps an alert cloudy, however low the cover is
        message = f"star_count is {star_count}, so the gaps in the cloud may not be clear sky."
        return {"star_count": star_count, "uncertainty": 0.5, "message": message}
    return {
        "star_count": star_count,
        "cloud_cover": 1.0,
        "oktas": 8,
        "condition": "overcast",
        "sky_color": None,
        "uncertainty": 0.5,
        "message": f"The night sky shows no cloud structure, but star_count is {star_count}: it is taken as overcast.",
    }
