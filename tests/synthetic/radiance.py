"""Skies rendered by Radiance's own programs, which pyradiance ships."""

import os
import subprocess

import pyradiance

SKY_SOURCE = b"skyfunc glow sky_glow 0 0 4 1 1 1 0\nsky_glow source sky 0 0 4 0 0 1 180\n"
ZENITH_VIEW = "-vta -vh 180 -vv 180 -vd 0 0 1 -vu 0 1 0"


def run_radiance(program, *arguments, stdin=None):
    environment = os.environ | {"RAYPATH": str(pyradiance.BINPATH.parent / "lib")}
    command = [pyradiance.BINPATH / program, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, check=True, env=environment).stdout


def generate_sky(program, sun_deg, *options):
    """Return the scene of gensky or gendaylit. Radiance measures azimuth west of south."""
    return run_radiance(program, "-ang", sun_deg[1], sun_deg[0] - 180, *options) + SKY_SOURCE


def render_picture(path, scene, view=ZENITH_VIEW, size=160):
    octree = path.with_suffix(".oct")
    octree.write_bytes(run_radiance("oconv", "-", stdin=scene))
    path.write_bytes(run_radiance("rpict", *view.split(), "-x", size, "-y", size, "-ps", 1, "-pj", 0, octree))
    return path
