"""The query parameters of the upload routes."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from skygauge.core.defaults import DEFAULT_SAMPLE_STEP_S
from skygauge.core.record import MaskFormat
from skygauge.pipeline.camera_file import make_lens
from skygauge.pipeline.settings import Settings, create_settings

MIN_STEP_S = 1e-6  # a smaller `every` or `interval` is 0

Seconds = Annotated[float, Field(ge=0, le=1e6)]


class AnalysisQuery(BaseModel):
    """The parameters that override the service's settings."""

    every: Seconds = Field(
        DEFAULT_SAMPLE_STEP_S, description="Seconds between a video's samples, on its own clock; 0 takes every frame."
    )
    interval: Seconds = Field(0, description="Real seconds between a time-lapse's frames; 0 if its clock is real time.")
    forecast: str = Field(
        "",
        pattern=r"^([0-9]+(\.[0-9]+)?(,[0-9]+(\.[0-9]+)?)*)?$",
        max_length=200,
        description="Forecast lead times for a video, in minutes, such as 1,5,15.",
    )
    lens: Literal["", "fisheye", "equirect"] = Field(
        "", description="A fisheye that points at the zenith, or a panorama. Empty for the service's camera file."
    )

    def override_settings(self, settings: Settings) -> Settings:
        """Return `settings` with the parameters that the request gave. Raises `UsageError` for an invalid forecast."""
        if "every" in self.model_fields_set:
            settings = replace(settings, every=self.every if self.every > MIN_STEP_S else 0.0)
        if "interval" in self.model_fields_set:
            settings = replace(settings, interval=self.interval if self.interval > MIN_STEP_S else None)
        if self.forecast:
            leads_min = create_settings(forecast=list(map(float, self.forecast.split(",")))).forecast_leads_min
            settings = replace(settings, forecast_leads_min=leads_min)
        if self.lens:
            settings = replace(settings, camera=replace(settings.camera, lens=make_lens(self.lens, {})))
        return settings


class RecordQuery(AnalysisQuery):
    """The parameters of /analyze."""

    preview: bool = Field(False, description="Add the fields picture and overlay to the records, as JPEG data URLs.")


class MaskQuery(AnalysisQuery):
    """The parameters of /mask."""

    mask_format: MaskFormat = Field(
        "labels", description="labels: 0 not sky, 1 clear, 2 cloud. sky and cloud: 0 or 255. alpha: the sky's matte."
    )
    as_zip: bool = Field(False, alias="zip", description="Return a ZIP archive. Required for a video.")
