"""The gateway's watchers. Each gets the loop's header, its last events, and then every frame and event."""

from collections import deque

from railloop.runtime.core.control.json_socket import JsonLineSocket, Message

_EVENTS_RECALLED = 50


class Subscribers:
    """The loop learns only whether there is one. A watcher that falls behind breaks its own line alone."""

    def __init__(self, loop: JsonLineSocket) -> None:
        self._loop = loop
        self._watchers: set[JsonLineSocket] = set()
        self._recent: deque[Message] = deque(maxlen=_EVENTS_RECALLED)

    def admit(self, watcher: JsonLineSocket, header: str | None) -> None:
        if not self._watchers:
            self._loop.send({"watched": True})
        if watcher not in self._watchers:
            self._watchers.add(watcher)
            watcher.send({"header": header, "events": list(self._recent)})

    def dismiss(self, caller: JsonLineSocket) -> None:
        if self._watchers == {caller}:
            self._loop.send({"watched": False})
        self._watchers.discard(caller)

    def hear(self, message: Message) -> None:
        """Take any message of the loop's."""
        if told := "event" in message and message["event"].get("kind") != "renew":
            self._recent.append(message["event"])
        if told or "frame" in message:
            for watcher in self._watchers:
                watcher.send(message)
