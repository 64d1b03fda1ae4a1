"""The records of a scan: its cloud fraction, and the cloud cover at sites."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skygauge.core.errors import UsageError
from skygauge.goes.grid import Window, get_window_shape, merge_windows
from skygauge.goes.masking import CloudMask, compute_cloud_fraction, get_input_window, mask_scan
from skygauge.goes.regions import DEFAULT_RADIUS_KM, MAX_RADIUS_KM, BoundingBox, Site, find_box_window, find_site_pixels
from skygauge.goes.scenes import INVALID, Scan
from skygauge.goes.surface_temperature import TemperatureField
from skygauge.models.loading import Model


@dataclass(frozen=True, kw_only=True)
class SceneRecord:
    """The result for one scan and at most one site. What was not measured is None.

    Attributes
    ----------
    source : str
        The file with the window channel.
    status : {"ok", "error"}
    message : str or None
        The error, or the reason for a missing value.
    scene : str or None
        The platform, the sector and the start time, as in "G16-C-20250601T180117".
    time : str or None
        The start of the scan, as ISO 8601 in UTC.
    site, latitude, longitude
        The site's name and its coordinates in degrees.
    valid_fraction, cloud_fraction : float or None
        The valid fraction of the scene or crop, and the cloud fraction of its valid pixels.
    cloud_cover_at : float or None
        The cloud fraction of the valid pixels within the radius of the site.
    model : str or None
        "physical", "stored" for a file that is a cloud mask itself, or a model's identity.
    channels : str or None
        Those used, separated by spaces, among "window", "midwave", "red" and "near_infrared".
    """

    source: str
    status: str = "ok"
    message: str | None = None
    scene: str | None = None
    time: str | None = None
    site: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    valid_fraction: float | None = None
    cloud_fraction: float | None = None
    cloud_cover_at: float | None = None
    model: str | None = None
    channels: str | None = None


@dataclass(frozen=True, kw_only=True)
class ScanSettings:
    """What to measure in each scan. With `sites_only`, only the pixels that the sites depend on are read."""

    model: Model | None = None
    field: TemperatureField | None = None
    sites: Sequence[Site] = ()
    radius_km: float = DEFAULT_RADIUS_KM
    bbox: BoundingBox | None = None
    sites_only: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.radius_km <= MAX_RADIUS_KM:
            raise UsageError(f"radius_km must be in [0, {MAX_RADIUS_KM:g}], got {self.radius_km:g}.")
        if self.model and self.field:
            raise UsageError("surface_temperature applies to the physical method only. Omit it or the model.")


def analyze_scan(scan: Scan, source: str, settings: ScanSettings) -> tuple[list[SceneRecord], CloudMask | None]:
    """Return one record per site, or one without sites, and the mask of the scene or crop unless `sites_only`.

    Raises
    ------
    InputError
        If the pixels cannot be read, or the bounding box or the temperature field misses the scene.
    """
    site_pixels = {site: find_site_pixels(scan.grid, site, settings.radius_km) for site in settings.sites}
    windows = [pixels[0] for pixels in site_pixels.values() if pixels]
    if not settings.sites_only:
        windows.append(find_box_window(scan.grid, settings.bbox) if settings.bbox else scan.grid.window)
    masks = _mask_windows(scan, windows, settings)
    record = SceneRecord(
        source=source,
        message=scan.warning if scan.time else "The file states no time, so the season and the sun are not used.",
        scene=scan.scene_id,
        time=scan.time.isoformat() if scan.time else None,
    )
    result = None
    if not settings.sites_only:
        result = masks[windows[-1]]
        cloud_fraction = compute_cloud_fraction(result.mask)
        record = replace(
            _add_method(record, result),
            message="No pixel of the scene is valid." if cloud_fraction is None else record.message,
            valid_fraction=round(float(np.count_nonzero(result.mask != INVALID) / result.mask.size), 4),
            cloud_fraction=cloud_fraction,
        )
    records = []
    for site in settings.sites:
        site_record = replace(record, site=site.name, latitude=site.latitude, longitude=site.longitude)
        if (pixels := site_pixels[site]) is None:
            message = f"The site {site.latitude:g}, {site.longitude:g} is outside the scene."
            records.append(replace(site_record, message=message))
            continue
        window, is_near = pixels
        cover = compute_cloud_fraction(masks[window].mask[is_near])
        if cover is None:
            site_record = replace(
                site_record, message=f"No pixel within {settings.radius_km:g} km of the site is valid."
            )
        records.append(replace(_add_method(site_record, masks[window]), cloud_cover_at=cover))
    return records or [record], result


def _add_method(record: SceneRecord, result: CloudMask) -> SceneRecord:
    return replace(record, model=result.method, channels=" ".join(result.channels) or None)


def _mask_windows(scan: Scan, windows: Sequence[Window], settings: ScanSettings) -> dict[Window, CloudMask]:
    """Mask each window by itself, or all of them in one pass if that reads fewer pixels."""

    def count_input_pixels(window: Window) -> int:
        return math.prod(get_window_shape(get_input_window(scan, window, settings.model)))

    if len(windows) > 1 and count_input_pixels(merged := merge_windows(*windows)) <= sum(
        map(count_input_pixels, windows)
    ):
        result = mask_scan(scan, merged, model=settings.model, field=settings.field)
        return {window: result.crop(window) for window in windows}
    return {window: mask_scan(scan, window, model=settings.model, field=settings.field) for window in windows}
