"""railloop ctl: sends one order, and prints the result."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from railloop.hal.errors import InputError
from railloop.runtime.core.control.client import Client, ConnectionLostError
from railloop.runtime.core.control.json_socket import Message
from railloop.runtime.core.control.requests import checked
from railloop.runtime.core.control.sockets import connect
from railloop.runtime.core.log.layout import to_json
from railloop.runtime.core.verdict import verdict_of
from railloop.tools.common.text import printable
from railloop.tools.ctl.hold import hold
from railloop.tools.ctl.terminal import LinkRule, UnwatchedLinkError
from railloop.tools.ctl.text import describe_end, describe_harms, describe_status

_REPEATABLE = ("status", "stop", "estop")
_TRIES = 3
_DONE = {
    "start": "Started.",
    "stop": "Stopping.",
    "estop": "Emergency stop. Nothing moves again until `railloop ctl reset`.",
    "reset": "In standby.",
    "speed": "The speed is set to {value:g} m/s.",
    "zero": "The position is {value:g} m.",
    "target": "The target is {value:g} m.",
    "probe": "Probing.",
    "policy": "{label} is in charge.",
}


def ctl_command(
    kind: str,
    path: Path | None = None,
    *,
    as_json: bool = False,
    for_s: float | None = None,
    unattended: bool = False,
    **details: Any,
) -> int:
    if for_s is not None and not for_s > 0:
        raise InputError("--for must be more than 0 seconds.")
    if kind != "status":
        checked({"kind": kind, **details}, [kind])
    result = _exchange(kind, path, for_s, details, unattended=unattended)
    if refusal := result.get("refused"):
        print(printable(f"railloop: {kind} refused. {refusal}"), file=sys.stderr)
    if as_json:
        print(to_json(result), flush=True)
    elif not refusal:
        print(printable(_describe(kind, result)), flush=True)
    return verdict_of(result).exit_status if "outcome" in result else 1 if refusal else 0


def _exchange(
    kind: str, path: Path | None, for_s: float | None, details: Message, *, unattended: bool
) -> Message:
    """Send a request. If the gateway dies before it answers, resend one that is safe to repeat."""
    tries_left = _TRIES if kind in _REPEATABLE else 1
    while True:
        tries_left -= 1
        try:
            with closing(Client(connect(path))) as client:
                return _ask(client, kind, for_s, details, unattended=unattended)
        except UnwatchedLinkError as error:
            return {"kind": kind, "refused": str(error)}
        except ConnectionLostError:
            if not tries_left:
                raise


def _ask(client: Client, kind: str, for_s: float | None, details: Message, *, unattended: bool) -> Message:
    if kind == "status":
        return client.status()
    if kind in ("start", "jog"):
        status = client.status()
        if kind == "jog" or status["real_devices"]:
            rule = LinkRule(bool(status.get("real_machine", status["real_devices"])), unattended)
            return hold(client, kind, for_s, details, rule)
    return client.order(kind, **details)


def _describe(kind: str, result: Message) -> str:
    if kind == "status":
        return describe_status(result)
    if "outcome" not in result:
        return _DONE.get(kind, "Done: {kind} {value:g}.").format_map(result)
    return "\n".join([describe_end(result), *describe_harms(result)])
