"""The bench's devices as a user would reach them: with sockets, python-can and pymodbus."""

import socket
import struct
from contextlib import suppress
from math import tau
from typing import Any

import can
import numpy as np
from pymodbus.client import ModbusTcpClient

from railloop.hal.errors import DeviceError
from railloop.models.steering.devices import PROFILERS, WHEELS

_TIMEOUT_S = 2.0
_MASTER = 127


class PlainCanopen:
    """A CANopen master for drives in torque mode and encoders. A torque acts as it arrives."""

    def __init__(self, config: Any, names: tuple[str, ...]) -> None:
        bus, self._nodes = config.buses["can"], [config.devices[name] for name in names]
        self._drives = [node for node in self._nodes if node.driver == "cia402"]
        self._bus = can.Bus(
            bus.channel, bus.interface, ignore_config=True, bitrate=bus.bitrate, sleep_after_open=0
        )
        self._answers: dict[int, bytearray] = {}
        self._expected: set[int] = set()
        for node in self._nodes:
            self._map(
                node.node,
                0x1800,
                1,
                [0x60410010, 0x60770010, 0x60640020] if node in self._drives else [0x60040020],
            )
        for drive in self._drives:
            if drive.emergency_stop_input is not None:
                self._map(drive.node, 0x1801, 1, [0x60FD0020])
            self._map(drive.node, 0x1400, 255, [0x60400010, 0x60710010])
            self._set(drive.node, 0x1016, 1, 4, _MASTER << 16 | round(bus.heartbeat_timeout_s * 1000))
            for index, size, value in ((0x6007, 2, 3), (0x6060, 1, 10), (0x6040, 2, 6), (0x6040, 2, 7)):
                self._set(drive.node, index, 0, size, value)
        self._send(0x000, b"\x01\x00")

    def sample(self) -> None:
        self._send(0x080, b"")
        self._await(self._expected)
        self._send(0x700 + _MASTER, b"\x05")

    def counts(self) -> Any:
        return np.array(
            [struct.unpack("<i", self._answers[0x180 + each.node][-4:])[0] for each in self._nodes]
        )

    def write(self, torques_nm: Any) -> None:
        for drive, torque_nm in zip(self._drives, torques_nm, strict=True):
            steps = round(1000 * torque_nm / (drive.rated_torque_nm * drive.gear_ratio))
            self._send(0x200 + drive.node, struct.pack("<Hh", 0x0F, steps))

    def close(self) -> None:
        self._bus.shutdown()

    def _send(self, identifier: int, data: bytes) -> None:
        self._bus.send(can.Message(arbitration_id=identifier, data=data, is_extended_id=False))

    def _await(self, identifiers: set[int]) -> None:
        while identifiers:
            if not (message := self._bus.recv(_TIMEOUT_S)):
                raise DeviceError("The baseline's emulated drives do not answer. Leave the machine idle.")
            self._answers[message.arbitration_id] = message.data
            identifiers = identifiers - {message.arbitration_id}

    def _set(self, node: int, index: int, sub: int, size: int, value: int) -> None:
        self._send(0x600 + node, struct.pack("<BHBI", 0x23 | (4 - size) << 2, index, sub, value))
        self._await({0x580 + node})

    def _map(self, node: int, record: int, transmission: int, entries: list[int]) -> None:
        identifier = node + {0x1400: 0x200, 0x1800: 0x180, 0x1801: 0x280}[record]
        self._set(node, record, 1, 4, 1 << 31 | identifier)
        self._set(node, record, 2, 1, transmission)
        self._set(node, record + 0x200, 0, 1, 0)
        for sub, entry in enumerate(entries, 1):
            self._set(node, record + 0x200, sub, 4, entry)
        self._set(node, record + 0x200, 0, 1, len(entries))
        self._set(node, record, 1, 4, identifier)
        if record >= 0x1800:
            self._expected.add(identifier)


class PlainVehicle(PlainCanopen):
    """Four drives and four RF627 streams. Only the newest scan of each stream is decoded."""

    def __init__(self, config: Any) -> None:
        self._packets = {socket.socket(type=socket.SOCK_DGRAM): b"" for _ in PROFILERS}
        for stream, name in zip(self._packets, PROFILERS, strict=True):
            stream.bind(("127.0.0.1", config.devices[name].port))
            stream.setblocking(False)
        super().__init__(config, WHEELS)  # the first scans arrive meanwhile
        self._count_rad = np.array([tau / (each.counts_per_turn * each.gear_ratio) for each in self._nodes])

    def sample(self) -> None:
        super().sample()
        self._drain()

    def read(self) -> Any:
        self._drain()
        return list(map(_scan_mm, self._packets.values())), self.counts() * self._count_rad

    def close(self) -> None:
        super().close()
        for stream in self._packets:
            stream.close()

    def _drain(self) -> None:
        for stream in self._packets:
            with suppress(BlockingIOError):
                while True:
                    self._packets[stream] = stream.recv(65536)


def _scan_mm(packet: bytes) -> Any:
    z_range, x_range, divisor = struct.unpack_from("<HHH", packet, 28)
    x, z = np.frombuffer(packet, "<i2", offset=64).reshape(-1, 2).T
    return x * (x_range / divisor), z * (z_range / divisor)


class PlainTrain(PlainCanopen):
    """A drive, and an encoder whose count wraps at each turn."""

    def __init__(self, config: Any) -> None:
        super().__init__(config, ("drive", "position"))
        drive, self._radius_m, self._tick_s = self._drives[0], config.vehicle.travel_m_per_rad, config.tick_s
        self._count_m = self._radius_m * tau / np.array([drive.counts_per_turn * drive.gear_ratio, 65536])
        self.sample()
        self._counts, self._travel_m = self.counts(), 0.0

    def read(self) -> Any:
        counts = self.counts()
        driven_m, moved_m = ((counts - self._counts + 32768) % 65536 - 32768) * self._count_m
        self._counts, self._travel_m = counts, self._travel_m + moved_m
        return self._travel_m, driven_m / self._tick_s

    def write(self, force_n: Any) -> None:
        super().write([force_n * self._radius_m])


class PlainCoupler:
    """A WAGO coupler with the channels of hydraulic-bench."""

    def __init__(self, config: Any) -> None:
        self._coupler = coupler = config.couplers["io"]
        inputs = [each for each in config.devices.values() if each.input_word is not None][:6]
        self._steps = np.array([each.range[1] / each.counts[1] for each in inputs])
        self._spool_step_m = config.devices["spool"].range[1] / config.devices["spool"].counts[1]
        self._client = ModbusTcpClient(coupler.host, port=coupler.port, timeout=_TIMEOUT_S)
        for address, value in ((0x1000, round(coupler.watchdog_s * 10)), (0x1001, 0xC000), (0x1003, 1)):
            self._client.write_register(address, value)  # these start the watchdog

    def sample(self) -> None:
        self._words = self._client.read_input_registers(0, count=self._coupler.input_words).registers
        self._client.read_discrete_inputs(0, count=self._coupler.input_bits)

    def read(self) -> Any:
        return self._words[:6] * self._steps

    def write(self, command: Any) -> None:
        spool_m, valves = command
        self._client.write_registers(0, [round(spool_m / self._spool_step_m) & 0xFFFF])
        self._client.write_coils(0, (valves > 0).tolist())

    def close(self) -> None:
        self._client.close()
