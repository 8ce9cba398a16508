"""The rules that every loop has."""

from railloop.runtime.core.loop import Order, Trip

ARMING_S = 2.0  # a start waits this long for its devices


def reset_refusal(order: Order, stop_pressed: bool) -> str | None:
    if order.kind == "reset" and stop_pressed:
        return "The emergency stop is still pressed. Release it first."
    return None


def missed_deadlines(gap_s: float) -> Trip:
    return Trip("missed_deadlines", f"no tick ran for {gap_s * 1e3:.0f} ms")
