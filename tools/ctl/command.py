"""railloop ctl: gives one order, and says what came of it."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from railloop.hal.errors import InputError
from railloop.runtime.core.control.client import Client
from railloop.runtime.core.control.line import Message
from railloop.runtime.core.control.requests import checked
from railloop.runtime.core.control.sockets import connect
from railloop.runtime.core.log_format import to_json
from railloop.tools.common.text import printable
from railloop.tools.ctl.hold import hold
from railloop.tools.ctl.text import describe_end, describe_status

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
    kind: str, path: Path | None = None, *, as_json: bool = False, for_s: float | None = None, **details: Any
) -> int:
    if for_s is not None and not for_s > 0:
        raise InputError("--for must be more than 0 seconds.")
    if kind != "status":
        checked({"kind": kind, **details})
    with closing(Client(connect(path))) as client:
        if kind == "status":
            result = client.status()
        elif kind == "jog" or (kind == "start" and client.status()["real_devices"]):
            result = hold(client, kind, for_s, details)
        else:
            result = client.order(kind, **details)
    if refusal := result.get("refused"):
        print(printable(f"railloop: {kind} refused. {refusal}"), file=sys.stderr)
    if as_json:
        print(to_json(result), flush=True)
    elif not refusal:
        print(printable(_describe(kind, result)), flush=True)
    return 1 if refusal or result.get("unmet", result.get("outcome") == "safe_stop") else 0


def _describe(kind: str, result: Message) -> str:
    if kind == "status":
        return describe_status(result)
    return describe_end(result) if "outcome" in result else _DONE[kind].format_map(result)
