"""The parts of the OpenAPI description that FastAPI does not derive from the routes."""

from typing import Any

from pydantic import BaseModel
from starlette.responses import Response

from skygauge.core.record import Record
from skygauge.goes.analysis import SceneRecord

type Responses = dict[int | str, dict[str, Any]]


class ErrorResponse(BaseModel):
    """The reason why a request was rejected."""

    detail: str


ERROR_RESPONSES: Responses = {
    400: {"model": ErrorResponse, "description": "The body is not a valid multipart form, or has over 1,000 parts."},
    401: {"model": ErrorResponse, "description": "The token is missing or wrong."},
    403: {"model": ErrorResponse, "description": "No token is configured, and the request is from another origin."},
    408: {"model": ErrorResponse, "description": "The upload is too slow."},
    413: {"model": ErrorResponse | Record, "description": "The upload has too many bytes or pixels."},
    422: {"model": Record | SceneRecord, "description": "The file is unreadable, or a parameter is invalid."},
    503: {"model": ErrorResponse, "description": "The limit of concurrent requests is reached."},
}

FIELD_DESCRIPTIONS = {
    "source": "The name of the uploaded file.",
    "frame": "The frame's index in a video; 0 for a photo.",
    "time": "The capture time in ISO 8601, with an offset if the zone is known.",
    "offset_s": "Real seconds since the first frame.",
    "status": "Whether the cover was measured.",
    "message": "Why a value is null, or a warning about a value.",
    "sky_fraction": "The fraction of the frame that is sky.",
    "cloud_cover": "The fraction of the sky that is cloud.",
    "oktas": "The cover in eighths.",
    "condition": "The class of the cover.",
    "light": "The class of the daylight.",
    "uncertainty": "The expected absolute error of cloud_cover.",
    "sky_color": "The mean colour of the clear sky, as #rrggbb.",
    "cloud_brightness": "The mean luma of the cloud, from 0 to 1.",
    "descriptor": "An embedding of the sky, of unit length.",
    "descriptor_condition": "The condition according to the descriptor.",
    "motion_px_s": "The clouds' speed, in source pixels per real second.",
    "motion_direction": "Where the clouds move to, in degrees clockwise from the top of the image.",
    "motion_confidence": "The reliability of the motion, from 0 to 1.",
    "flow_px_per_step": "The mean Farneback flow per 3 s. The service does not compute it.",
    "wind_from": "The compass bearing that the clouds come from, in degrees.",
    "wind_speed_m_s": "The clouds' speed at the camera file's cloud height.",
    "sun_azimuth": "Degrees clockwise from north.",
    "sun_elevation": "Degrees above the horizon.",
    "cie_type": "The CIE standard sky type, 1 to 15.",
    "cie_approximate": "True if the type is from an ordinary photo and not an HDR image.",
    "model": "The model's name and checksum.",
    "cloud_genus": "The WMO genus as a two-letter code, or Ct for a contrail.",
    "cloud_genus_probability": "The probability of cloud_genus.",
    "star_count": "The number of stars found at night.",
    "sun_x": "The sun's column, in source pixels.",
    "sun_y": "The sun's row, in source pixels.",
    "sun_occlusion": "From 0 for an unobscured sun to 1 for a hidden one.",
    "forecast": "The predicted cover and sun occlusion at each lead time.",
    "lead_min": "Minutes after the frame.",
    "sky_view_factor": "The cosine-weighted fraction of the upper hemisphere that is sky.",
    "scene": "The platform, the sector and the start time.",
    "channels": "The channels that were used, separated by spaces.",
    "valid_fraction": "The fraction of the pixels that have valid data.",
    "cloud_fraction": "The fraction of the valid pixels that is cloud.",
} | dict.fromkeys(("site", "latitude", "longitude", "cloud_cover_at"), "For sites. The service leaves it null.")


def describe_upload_operation(name: str, query_model: type[BaseModel], *media_types: str) -> dict[str, Any]:
    """Return the keyword arguments of the FastAPI route `name`, which parses its query and its body itself.

    The operation returns a file of one of `media_types` or a ZIP archive, or JSON if there are no `media_types`.
    """
    parameters = [
        {"name": key, "in": "query", "required": False, "description": schema["description"], "schema": schema}
        for key, schema in query_model.model_json_schema()["properties"].items()
    ]
    file_schema = {
        "type": "string",
        "contentMediaType": "application/octet-stream",
        "description": "A photo, a video or a satellite scene. The part can be repeated.",
    }
    body_title = f"Body_{name}_{name}_post"  # generated clients name their request class after it
    body_schema = {"title": body_title, "type": "object", "properties": {"file": file_schema}, "required": ["file"]}
    request_body = {"required": True, "content": {"multipart/form-data": {"schema": body_schema}}}
    arguments = {"name": name, "openapi_extra": {"parameters": parameters, "requestBody": request_body}}
    if not media_types:
        response_model = Record | list[Record | SceneRecord] | SceneRecord
        return arguments | {"response_model": response_model, "responses": ERROR_RESPONSES}
    content: dict[str, Any] = {media_type: {} for media_type in (*media_types, "application/zip")}
    responses = ERROR_RESPONSES | {200: {"description": f"The {name}.", "content": content}}
    return arguments | {"response_class": Response, "responses": responses}


def complete_openapi(specification: dict[str, Any], *, has_token: bool) -> None:
    """Add the field descriptions and, if `has_token`, the security scheme to `specification`, in place."""
    for schema in specification["components"]["schemas"].values():
        for name, property_schema in schema.get("properties", {}).items():
            if name in FIELD_DESCRIPTIONS:
                property_schema["description"] = FIELD_DESCRIPTIONS[name]
    if has_token:
        specification["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for path in specification["paths"].values():
            if "post" in path:
                path["post"]["security"] = [{"token": []}]
