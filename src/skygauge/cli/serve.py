"""skygauge serve"""

from typing import Annotated

from skygauge.cli import options as shared
from skygauge.cli.options import create_option
from skygauge.cli.printing import print_message
from skygauge.core.errors import require_extras


def run_serve(
    port: Annotated[int, create_option("The TCP port; 0 selects a free one.", min=0, max=65535)] = 8000,
    host: Annotated[str, create_option("The address to listen on. Any but loopback requires a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, create_option("The bearer token that clients must send.", envvar="SKYGAUGE_TOKEN")
    ] = None,
    max_megabytes: Annotated[float, create_option("The maximum request size.", panel="Limits", min=0.001)] = 100,
    max_megapixels: Annotated[float, create_option("The maximum image size.", panel="Limits", min=0.001, max=250)] = 64,
    max_requests: Annotated[
        int, create_option("The maximum number of concurrent uploads; more get status 503.", panel="Limits", min=1)
    ] = 32,
    model: shared.Model = None,
    cuts: shared.Cuts = None,
    device: shared.Device = "cpu",
    camera: shared.CameraFile = None,
    mask: shared.Mask = None,
) -> None:
    """Run the HTTP service and its upload page."""
    require_extras("serve")
    from skygauge.pipeline.settings import create_settings
    from skygauge.web.app import create_app
    from skygauge.web.middleware import Limits
    from skygauge.web.server import check_host_has_token, format_listener_url, open_listener, run_server

    check_host_has_token(host, token)
    limits = Limits(
        max_bytes=round(max_megabytes * 1e6), max_pixels=round(max_megapixels * 1e6), max_requests=max_requests
    )
    settings = create_settings(
        model=model, camera=camera, mask=mask, cuts=shared.parse_float_pair(cuts, "--cuts"), device=device
    )
    app = create_app(settings, limits, token)
    with open_listener(host, port) as listener:
        print_message(f"Serving on {format_listener_url(listener)}")
        run_server(app, listener)
