"""NOAA's file names, which encode the product, the satellite, the sector and the start time."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

WINDOW_BAND = 13  # the clean infrared window, 10.3 micrometres
IMAGERY_PRODUCTS = ("CMIP", "MCMIP", "Rad")  # in order of preference
SECTORS = {"conus": "C", "full": "F", "meso1": "M1", "meso2": "M2"}

_NAME_PATTERN = re.compile(
    r"(?:ABI-L(?:1b|2)-(?P<product>Rad|CMIP|MCMIP|ACM)(?P<sector>F|C|M1|M2)-M\d(?:C(?P<band>\d\d))?|GLM-L2-LCFA)"
    r"_G(?P<satellite>\d\d)_s(?P<start>\d{13})",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ProductMetadata:
    """The product and the scan of a GOES file."""

    product: str  # Rad, CMIP, MCMIP, ACM or GLM
    satellite: int
    sector: str  # F, C, M1 or M2; empty for GLM
    start: datetime
    band: int | None = None

    @property
    def scene_id(self) -> str:
        """The key that all products of one scan share. It omits the end time, which differs between products."""
        return f"G{self.satellite}-{self.sector}-{self.start:%Y%m%dT%H%M%S}"


def parse_product_name(name: str) -> ProductMetadata | None:
    """Parse a NOAA file name that has any prefix or suffix. Return None if `name` contains none."""
    if (match := _NAME_PATTERN.search(name)) is None:
        return None
    try:
        start = datetime.strptime(match["start"], "%Y%j%H%M%S").replace(tzinfo=UTC)
    except ValueError:
        return None
    return ProductMetadata(
        product=(match["product"] or "GLM").upper().replace("RAD", "Rad"),
        satellite=int(match["satellite"]),
        sector=(match["sector"] or "").upper(),
        start=start,
        band=int(match["band"]) if match["band"] else None,
    )


def format_band_error(band: int | None, expected: str) -> str:
    """Return the error message for imagery of another band than `expected`."""
    return (
        f"The file has band {band}, expected band {expected}. "
        f"Download it with: skygauge goes fetch --band {WINDOW_BAND} ..."
    )
