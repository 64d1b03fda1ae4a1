"""The commands, options, routes, fields and Python names of release 0.4.0 keep working."""

import json
from dataclasses import fields
from pkgutil import resolve_name

import pytest

import skygauge
from skygauge.cli.app import create_cli
from skygauge.core.record import FIELDS, Record, RecordFields
from skygauge.pipeline.settings import Settings
from skygauge.web.app import create_app
from skygauge.web.middleware import Limits
from tests.interface import describe_interface
from tests.synthetic.photos import DATA_DIRECTORY

RELEASED = json.loads((DATA_DIRECTORY / "interface-0.4.0.json").read_text())
REMOVED_OPTIONS = {"skygauge data teach --epochs", "skygauge data teach -e"}  # CHANGELOG.md has the upgrade step


@pytest.fixture(scope="module")
def interface():
    return describe_interface(create_cli(), create_app(Settings(), Limits()).openapi())


def test_released_options_keep_names_and_defaults(interface):
    assert {name for name, _ in RELEASED["parameters"].items() - interface["parameters"].items()} == REMOVED_OPTIONS


def test_released_routes_keep_operation_ids_and_parameters(interface):
    for route, names in RELEASED["operations"].items():
        assert set(names) <= set(interface["operations"][route])


def test_released_fields_keep_their_order():
    assert list(FIELDS[: len(RELEASED["fields"])]) == RELEASED["fields"]
    assert RecordFields.__annotations__ == {field.name: field.type for field in fields(Record)}


def test_released_python_names_exist():
    assert set(RELEASED["names"]) <= set(skygauge.__all__)
    documented_names = [
        "camera.cie.relative_luminance",
        "camera.lens.direction",
        "camera.lens.Fisheye",
        "datasets.render.render_dome",
        "datasets.render.render_scene",
        "goes.physical.cloud_probability",
        "goes.scenes.read_temperature",
    ]
    assert all(callable(resolve_name(f"skygauge.{name}")) for name in [*documented_names, *skygauge.__all__])
