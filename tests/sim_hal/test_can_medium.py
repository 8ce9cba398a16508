"""The emulated bus's timing, against the frames' lengths worked out by hand."""

import pytest

from railloop.sim_hal.emulators.canopen.medium import MASTER, CanMedium, TimedFrame


def frame(identifier, size):
    return TimedFrame(identifier, bytes(size), 0.0)


def arrivals_us(medium):
    """Return when each frame reaches its other end, to a microsecond."""
    found = {}
    for time_us in range(6000):
        now_s = (time_us + 0.5) / 1e6
        arrived = [*(each for _, each in medium.to_nodes(now_s)), *medium.to_master(now_s)]
        found |= {each.identifier: time_us for each in arrived}
    return found


@pytest.mark.parametrize("bit_us", [1, 4])
def test_the_lowest_id_wins_the_bus_but_cuts_no_frame_short(bit_us):
    medium = CanMedium(1e6 / bit_us, None)
    medium.put(5, frame(0x705, 1), 0.0)
    for sender, identifier, size in [(2, 0x182, 8), (MASTER, 0x201, 4), (MASTER, 0x80, 0), (1, 0x181, 8)]:
        medium.put(sender, frame(identifier, size), 10e-6)
    assert medium.idle_at_s() == pytest.approx(485e-6 * bit_us)
    bits = {0x705: 65, 0x181: 200, 0x182: 335, 0x201: 430, 0x80: 485}
    assert arrivals_us(medium) == {identifier: count * bit_us for identifier, count in bits.items()}


def test_a_serial_adapter_adds_its_text_in_each_direction():
    medium = CanMedium(1e6, 100_000)  # 100 µs for each character
    medium.put(MASTER, frame(0x201, 4), 0.0)
    medium.put(1, frame(0x181, 8), 0.0)
    medium.put(2, frame(0x182, 8), 0.0)
    assert arrivals_us(medium) == {0x201: 1400 + 95, 0x181: 135 + 2200, 0x182: 135 + 4400}
