"""Stands in for five browsers on a live page, one of which has stopped reading."""

import json
import select
import socket
import sys
from http.client import HTTPConnection

_READING = 4
_POLL_S = 0.1


def stalled_viewer(port: int) -> socket.socket:
    """It asks for more than any buffer holds, and reads none of it."""
    viewer = socket.socket()
    viewer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    viewer.connect(("127.0.0.1", port))
    viewer.sendall(b"GET /live HTTP/1.1\r\nHost: localhost\r\n\r\n" * 500)
    return viewer


def main() -> None:
    """Read a port from standard input, and view until that closes. Print how many answers brought news."""
    port, news = int(input()), 0
    cursors = {HTTPConnection("127.0.0.1", port): "" for _ in range(_READING)}
    with stalled_viewer(port):
        while not select.select([sys.stdin], [], [], _POLL_S)[0]:
            for viewer, cursor in cursors.items():
                viewer.request("GET", f"/live?after={cursor}")
                answer = json.load(viewer.getresponse())
                cursors[viewer], news = answer["cursor"], news + bool(cursor and answer.get("blocks"))
    print(news)
