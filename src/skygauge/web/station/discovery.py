"""The responder of Alpaca's IPv4 discovery protocol."""

import json
import logging
import select
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from skygauge.core.errors import format_exception_message
from skygauge.web.middleware import is_loopback

DISCOVERY_PORT = 32227
DISCOVERY_MESSAGE = b"alpacadiscovery1"
_LOOPBACK_BROADCAST = "127.255.255.255"

log = logging.getLogger(__name__)


@contextmanager
def answer_discovery(host: str, alpaca_port: int, *, discovery_port: int = DISCOVERY_PORT) -> Iterator[None]:
    """Answer discovery datagrams in a background thread for the duration of the block.

    If the UDP port is unavailable, a warning is logged: clients can still connect by address.

    Parameters
    ----------
    host : str
        The IPv4 address on which the HTTP server listens. With a loopback address, only local clients are answered.
    alpaca_port : int
        The HTTP port to announce.
    discovery_port : int, default 32227
    """
    # A socket that is bound to a unicast address receives no broadcasts.
    if not is_loopback(host):
        addresses = ["0.0.0.0"]
    elif sys.platform == "linux":
        addresses = [host, _LOOPBACK_BROADCAST]
    else:
        addresses = [host]
    with ExitStack() as stack:
        try:
            listeners = [stack.enter_context(_bind_socket(address, discovery_port)) for address in addresses]
            sender = stack.enter_context(_bind_socket(host, 0))  # clients take the host from the reply's source
        except OSError as error:
            log.warning("Alpaca discovery is off: UDP port %d: %s.", discovery_port, format_exception_message(error))
        else:
            stop = threading.Event()
            reply = json.dumps({"AlpacaPort": alpaca_port}).encode()
            thread = threading.Thread(target=_send_replies, args=(listeners, sender, reply, stop), daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(stop.set)
        yield


@contextmanager
def _bind_socket(address: str, port: int) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp_socket:
        if port:  # all Alpaca servers on a machine share the discovery port
            udp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if hasattr(socket, "SO_REUSEPORT"):
                udp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        udp_socket.bind((address, port))
        udp_socket.setblocking(False)
        yield udp_socket


def _send_replies(listeners: list[socket.socket], sender: socket.socket, reply: bytes, stop: threading.Event) -> None:
    while not stop.is_set():
        for listener in select.select(listeners, [], [], 0.2)[0]:
            with suppress(OSError):  # an unreachable client must not end discovery
                message, client_address = listener.recvfrom(1024)
                if message.startswith(DISCOVERY_MESSAGE):
                    sender.sendto(reply, client_address)
