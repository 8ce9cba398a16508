import os
import subprocess
import sys
from contextlib import closing

import pytest

from railloop.config_file import load_config
from railloop.devices.claims import Claims
from railloop.hal.errors import DeviceError
from railloop.plugin.registry import factory_of

HOLDER = """
import sys
from railloop.devices.claims import Claims
from railloop.config_file import load_config
config = load_config("steering-bench", {"buses.can.channel": sys.argv[1]})
Claims(config.buses).take("front_left", config.devices["front_left"])
print(flush=True)
input()
"""


def claim(channel, name):
    config = load_config("steering-bench", {"buses.can.channel": str(channel)})
    with closing(Claims(config.buses)) as claims:
        claims.take(name, config.devices[name])


def test_a_bus_is_claimed_under_any_name_until_its_holder_dies(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "can")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path / "can"], **pipes) as holder:
        assert holder.stdout.readline()
        with pytest.raises(DeviceError, match=f"rear_right: .*can is in use by process {holder.pid} "):
            claim(tmp_path / "link", "rear_right")
        claim(tmp_path / "another", "rear_right")
        holder.kill()
    claim(tmp_path / "link", "rear_right")


def test_open_devices_are_claimed_and_the_emulator_claims_none(lockstep):
    _, config, clock = lockstep()
    for name in ("front_lead", "front_left"):
        with (
            factory_of(config).open_devices(clock) as first,
            factory_of(config).open_devices(clock) as second,
        ):
            assert first[name].identity
            with pytest.raises(DeviceError, match=f"in use by process {os.getpid()} "):
                second[name]
            first.close()
            assert second[name].identity


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
def test_a_claim_holds_across_users(free_ports):
    config = load_config("steering-bench", free_ports)
    with closing(Claims(config.buses)) as roots, closing(Claims(config.buses)) as others:
        roots.take("front_lead", config.devices["front_lead"])
        os.seteuid(65534)
        try:
            with pytest.raises(DeviceError, match="of user 0"):
                others.take("front_lead", config.devices["front_lead"])
        finally:
            os.seteuid(0)
