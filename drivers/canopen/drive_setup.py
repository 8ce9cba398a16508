"""Puts a CiA 402 drive in torque mode, and makes sure that it brakes when the loop dies."""

from collections.abc import Sequence
from math import isclose

from railloop.drivers.canopen import protocol as can
from railloop.drivers.canopen.sdo import Job, NodeError, SdoAbort, SdoClient
from railloop.drivers.canopen.settings import CanBus, Cia402

STEP_S = 0.5  # for a drive to change its state or mode
_CYCLIC_TORQUE, _PROFILE_TORQUE = 10, 4
_REACT_BY_QUICK_STOP = 3
_BRAKING_OPTIONS = range(1, 9)  # 0 coasts, and negative ones are manufacturer-specific


def choose_mode(sdo: SdoClient) -> Job[int]:
    modes = yield from sdo.read(0x6502)
    for mode in (_CYCLIC_TORQUE, _PROFILE_TORQUE):
        if modes >> (mode - 1) & 1:
            return mode
    raise NodeError(f"it has no torque mode (0x6502 is 0x{modes:X}). Use a drive with mode 10 or 4.")


def arm_heartbeat(sdo: SdoClient, settings: Cia402, bus: CanBus) -> Job[bool]:
    """Set up the drive to brake when the loop's heartbeat ends. Return whether it monitors that."""
    problems = []
    consumer = bus.master_node << 16 | round(bus.heartbeat_timeout_s * 1000)
    if not (monitors := (yield from _set(sdo, 0x1016, 1, 4, consumer))):
        problems.append("it has no heartbeat consumer (0x1016)")
    if not (yield from _set(sdo, 0x6007, 0, 2, _REACT_BY_QUICK_STOP)):
        problems.append("it takes no quick stop as its reaction to a lost master (0x6007)")
    option = yield from sdo.optional(sdo.read(0x605A))
    if option is not None and option not in _BRAKING_OPTIONS:
        problems.append("its quick-stop option (0x605A) is none of 1 to 8, so it may coast")
    if problems and not settings.guard:
        raise NodeError(
            f"nothing would brake it if the loop died: {', and '.join(problems)}. "
            "Correct that in the drive, or fit another brake and name it in the guard setting."
        )
    return monitors


def torque_limit(sdo: SdoClient, settings: Cia402) -> Job[int]:
    """Return the largest torque that may be sent, in thousandths of the rated torque."""
    rated = yield from sdo.optional(sdo.read(0x6076))
    units_nm = (1e-3, 1e-6)  # the standard's, and maxon's
    if rated and not any(isclose(rated * unit, settings.rated_torque_nm, rel_tol=0.02) for unit in units_nm):
        raise NodeError(
            f"its rated torque (0x6076) is {rated} mN·m or µN·m, not {settings.rated_torque_nm:g} N·m. "
            "Make rated_torque_nm and the drive agree: torque is sent as a share of it."
        )
    limit = round(1000 * settings.peak_ratio)
    own_limit = yield from sdo.optional(sdo.read(0x6072))
    if own_limit == 0:
        raise NodeError("its torque limit (0x6072) is zero. Set one with its maker's tool.")
    return min(limit, own_limit or limit)


def enter_mode(sdo: SdoClient, mode: int, tick_s: float) -> Job[None]:
    # This clears halt, which can hold up a change of mode, and brakes a drive that was left running.
    yield from sdo.write(0x6040, 0, 2, can.QUICK_STOP)
    yield from sdo.write(0x6071, 0, 2, 0)
    yield from sdo.write(0x6060, 0, 1, mode)
    if mode == _CYCLIC_TORQUE:
        yield from _set_interpolation_period(sdo, tick_s)
    else:
        yield from sdo.optional(sdo.write(0x6087, 0, 4, round(1000 / tick_s)))  # the rated torque in a tick
    for _ in range(25):
        if (shown := (yield from sdo.read(0x6061)) & 0xFF) == mode:
            return
        yield from sdo.until(lambda: False, STEP_S / 25)
    raise NodeError(f"it stays in mode {shown} (0x6061), not {mode}. Check that CANopen has control of it.")


def map_command_on_arrival(sdo: SdoClient, entries: Sequence[int]) -> Job[bool]:
    """Map the RPDO so that it acts as it arrives, and tell whether the drive has taken that."""
    try:
        yield from sdo.map_pdos(can.RPDO, [entries], can.ON_ARRIVAL)
        return (yield from sdo.read(can.RPDO, 2)) == can.ON_ARRIVAL
    except SdoAbort:
        return False


def _set_interpolation_period(sdo: SdoClient, tick_s: float) -> Job[None]:
    """It is a byte times a power of ten. Some drives count only in milliseconds."""
    exponent = -3 if isclose(tick_s, round(tick_s, 3)) else -4
    has_period = (yield from sdo.optional(sdo.read(0x60C2, 1))) is not None
    takes_exponent = yield from _set(sdo, 0x60C2, 2, 1, exponent % 256)
    takes_value = yield from _set(sdo, 0x60C2, 1, 1, round(tick_s / 10**exponent))
    if has_period and exponent == -4 and not (takes_exponent and takes_value):
        raise NodeError(
            f"its interpolation period (0x60C2) cannot be {tick_s * 1e3:.1f} ms. "
            "Choose a rate_hz whose period is whole milliseconds, such as 100, 125, 200 or 250."
        )


def _set(sdo: SdoClient, index: int, sub: int, size: int, value: int) -> Job[bool]:
    """Tell whether the object has this value afterwards."""
    yield from sdo.optional(sdo.write(index, sub, size, value))
    return (yield from sdo.optional(sdo.read(index, sub))) == value
