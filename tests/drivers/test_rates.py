"""The sample ages that a config expects, and the rates that its buses refuse. Worked out by hand."""

import pytest

from railloop.config_file import load_config
from railloop.drivers.driver import Wiring
from railloop.hal.errors import InputError

UART = {"buses.can.options": {"tty_baudrate": 921_600}}
KEYENCE = {"devices.front_lead": {"driver": "keyence", "port": 28611}}
RF602 = {"devices.front_lead": {"driver": "rf602", "port": "runtime:front-lead"}}
RTU = {"couplers.io.host": None, "couplers.io.serial_port": "runtime:io", "couplers.io.baud": 115_200}


@pytest.mark.parametrize(
    ("preset", "changes", "device", "age_ms"),
    [
        ("steering-bench", {}, "rear_left_encoder", 1.9),  # 135 + 55 + 4 x 135 + 95 bits, and 1.05 ms
        ("steering-bench", {"buses.can.bitrate": 500_000}, "front_left", 2.7),
        ("steering-bench", UART, "front_left", 3.1),  # and 108 characters
        ("steering-bench", {"buses.can.sample_lead_s": 0.0012}, "front_left", 1.2),
        ("steering-bench", {"buses.can.sampling": "after_tick"}, "front_left", 10),
        ("steering-bench", {}, "front_lead", 500 / 485),
        ("maglev-bench", {}, "position", 1.6),
        ("hydraulic-bench", {}, "position", 2.1),
        ("hydraulic-bench", {"couplers.io.sampling": "after_tick"}, "position", 8.4),
    ],
)
def test_the_expected_sample_age(preset, changes, device, age_ms):
    config = load_config(preset, changes)
    wiring = Wiring(config.tick_s, config.connections, config.devices)
    assert config.devices[config.owner(device)].sample_age_s(wiring) == pytest.approx(age_ms / 1e3)


def test_a_simulated_device_has_no_expected_age():
    assert not load_config("steering-scale").vehicle.encoder_age_s


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        (
            "steering-bench",
            {"rate_hz": 500},
            r"0\.69 ms at 1000000 bit/s.* 2\.3. ms.* 2\.00 ms.* 426 or less",
        ),
        ("steering-bench", {"rate_hz": 250, "buses.can.bitrate": 250_000}, "raise the bitrate"),
        ("steering-bench", {"buses.can.options": {"tty_baudrate": 115_200}}, "raise tty_baudrate"),
        ("steering-bench", {"buses.can.sample_lead_s": 0.0005}, r"sample_lead_s: .* take 0\.69 ms"),
        ("steering-bench", {"rate_hz": 250} | KEYENCE, "every 5 ms.* 200 or less"),
        ("steering-bench", {"rate_hz": 250} | RF602, r"4\.58 ms at 9600 baud.* 218 or less"),
        ("maglev-bench", {"rate_hz": 50, "buses.can.heartbeat_timeout_s": 0.03}, r"which is 0\.04"),
        ("hydraulic-bench", {"rate_hz": 500}, r"3\.7 ms in all.* 2\.0 ms.* 270 or less"),
        ("hydraulic-bench", {"rate_hz": 200} | RTU, "100 or less, or set its poll_period_s"),
        ("hydraulic-bench", {"rate_hz": 50, "couplers.io.tick_timeout_s": 0.03}, r"which is 0\.04"),
    ],
)
def test_a_rate_that_cannot_be_served_is_refused_with_the_arithmetic(preset, changes, message):
    with pytest.raises(InputError, match=message):
        load_config(preset, changes)
