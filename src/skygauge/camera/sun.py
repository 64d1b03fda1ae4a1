"""The sun's position in the sky."""

from datetime import UTC, datetime


def compute_sun_position(time: datetime, location: tuple[float, float]) -> tuple[float, float]:
    """Compute the sun's position with astral, which implements NOAA's solar equations.

    Parameters
    ----------
    time : datetime
        It must have a time zone.
    location : (float, float)
        Latitude and longitude, in degrees north and east.

    Returns
    -------
    (float, float)
        Azimuth clockwise from north, and elevation with atmospheric refraction, in degrees.
    """
    from astral import Observer, sun

    zenith_angle, azimuth = sun.zenith_and_azimuth(Observer(*location), time.astimezone(UTC))
    return azimuth, 90 - zenith_angle
