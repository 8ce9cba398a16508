"""The gateway's watchers. Each gets the loop's header, its last events, and then every frame and event."""

from collections import deque

from railloop.runtime.core.control.json_socket import JsonLineSocket, Message

_RECENT_EVENTS = 50


class Subscribers:
    """Subscribers to live data. The loop learns only whether there are any. A slow one is disconnected."""

    def __init__(self, loop: JsonLineSocket) -> None:
        self._loop = loop
        self._watchers: set[JsonLineSocket] = set()
        self._recent: deque[Message] = deque(maxlen=_RECENT_EVENTS)

    def add(self, watcher: JsonLineSocket, header: str | None) -> None:
        if not self._watchers:
            self._loop.send({"watched": True})
        if watcher not in self._watchers:
            self._watchers.add(watcher)
            watcher.send({"header": header, "events": list(self._recent)})

    def remove(self, caller: JsonLineSocket) -> None:
        if self._watchers == {caller}:
            self._loop.send({"watched": False})
        self._watchers.discard(caller)

    def publish(self, message: Message) -> None:
        """Take any message of the loop's."""
        if is_event := "event" in message and message["event"].get("kind") != "renew":
            self._recent.append(message["event"])
        if is_event or "frame" in message:
            for watcher in self._watchers:
                watcher.send(message)
