"""Tells a real machine from an emulated bench."""

from railloop.config.model import Config
from railloop.drivers.canopen.settings import CanBus
from railloop.drivers.modbus.settings import Coupler


def moves_real_machine(config: Config) -> bool:
    """A config with an emulator may still have real drives, so each bus and coupler must lead to it."""
    if not config.real_devices:
        return False
    if not config.emulator:
        return True
    return not all(_is_emulated(each, config.emulator.host) for each in config.connections.values())


def _is_emulated(connection: object, emulator_host: str) -> bool:
    hosts = (emulator_host, "127.0.0.1", "localhost")
    ports = ("runtime:", *(f"socket://{host}:" for host in hosts))
    if isinstance(connection, CanBus):
        return connection.is_virtual or connection.channel.startswith(ports)
    if isinstance(connection, Coupler):
        return connection.host in hosts or (connection.serial_port or "").startswith(ports)
    return False
