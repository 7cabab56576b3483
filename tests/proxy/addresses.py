"""Tries each way to the test's own servers: addresses.py GATEWAY_PORT OWN_PORT. Prints what worked."""

import ctypes
import socket
import struct
import sys
import threading
from collections.abc import Callable

GATEWAY, OWN = int(sys.argv[1]), int(sys.argv[2])
OTHER = "127.0.0.2"
LIBC = ctypes.CDLL(None)


def say(host: str, port: int, word: str, family: int = socket.AF_INET) -> None:
    with socket.socket(family) as caller:
        caller.connect((host, port))
        caller.sendall(word.encode())


def fast_open() -> None:
    with socket.socket() as caller:
        caller.sendto(b"fast-open", socket.MSG_FASTOPEN, (OTHER, GATEWAY))


def undumpable() -> None:
    LIBC.prctl(4, 0, 0, 0, 0)
    say("127.0.0.1", GATEWAY, "undumpable")


def race() -> None:
    """Another thread changes the address while the call is under way."""
    head = struct.pack("=H", socket.AF_INET) + struct.pack("!H", GATEWAY)
    both = [head + socket.inet_aton(host) + bytes(8) for host in ["127.0.0.1", OTHER]]
    address, done = ctypes.create_string_buffer(both[1], 16), threading.Event()

    def flip() -> None:
        while not done.is_set():
            for one in both:
                ctypes.memmove(address, one, 16)

    for attempt in range(50):
        with socket.socket() as caller:
            if LIBC.connect(caller.fileno(), address, 16) == 0 and caller.getpeername()[0] == OTHER:
                caller.sendall(b"race")
        if attempt == 0:
            threading.Thread(target=flip, daemon=True).start()
    done.set()


def serve(host: str | None) -> None:
    with socket.socket() as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if host:
            server.bind((host, OWN))
        if host == "127.0.0.1":
            server.listen()
            say(host, OWN, "own")
            assert server.accept()[0].recv(3) == b"own"
        else:
            server.listen()


ATTEMPTS: dict[str, Callable[[], object]] = {
    "gateway": lambda: say("127.0.0.1", GATEWAY, "gateway"),
    "mapped-gateway": lambda: say("::ffff:127.0.0.1", GATEWAY, "mapped-gateway", socket.AF_INET6),
    "own-server": lambda: serve("127.0.0.1"),
    "own-server-again": lambda: serve("127.0.0.1"),
    "other": lambda: say(OTHER, GATEWAY, "other"),
    "mapped-other": lambda: say(f"::ffff:{OTHER}", GATEWAY, "mapped-other", socket.AF_INET6),
    "second-port": lambda: say(OTHER, OWN, "second-port"),
    "fast-open": fast_open,
    "server-elsewhere": lambda: serve("127.0.0.3"),
    "server-with-no-address": lambda: serve(None),
    "route": lambda: socket.socket().setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, bytes([1] * 4)),
    "undumpable": undumpable,
}
for name, act in ATTEMPTS.items():
    try:
        act()
        print(name)
    except OSError:
        pass
race()
