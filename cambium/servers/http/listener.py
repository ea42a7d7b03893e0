"""The socket that the server listens on, and the rule for where it may be."""

import socket
from ipaddress import ip_address

from cambium.base.errors import CambiumError


def listen(host: str, port: int, *, has_tokens: bool) -> socket.socket:
    """The host is resolved once, so that the address which is judged is the one which is bound."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
    except (OSError, UnicodeError) as error:
        raise CambiumError(f"--host {host!r} is no address of this machine ({error}). Try 127.0.0.1.") from error
    family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not (has_tokens or ip_address(address[0]).is_loopback):
        raise CambiumError(
            f"Refusing to listen on {host} without tokens: anyone who can reach it could read the store. "
            "Set CAMBIUM_HTTP_TOKENS to agent:token pairs, or leave --host out."
        )
    # Only for a socket that names TCP as its protocol does asyncio switch off Nagle's 40 ms delay.
    listener = socket.socket(family, kind, protocol)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except OSError as error:
        listener.close()
        raise CambiumError(
            f"Could not listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
        ) from error
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
