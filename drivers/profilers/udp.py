"""The driver for any profiler that can send plain scan datagrams."""

from typing import ClassVar, Literal

from pydantic import Field

from railloop.drivers.driver import Host
from railloop.drivers.profilers import udp_codec
from railloop.drivers.profilers.datagrams import DatagramDriver, DatagramProfiler, Direction
from railloop.hal.errors import DeviceError

_WIDEST_M = 3.0  # two track gauges


class UdpProfiler(DatagramDriver):
    """Any profiler, through a program that sends plain scan datagrams."""

    model: ClassVar[str] = "UDP profiler"
    remedy: ClassVar[str] = "Start the sender, and check where it sends and the firewall."

    driver: Literal["udp"] = Field("udp", description="any profiler, in plain scan datagrams")
    z_grows: Direction = Field("up", description="which way the sender's z grows")

    def open(self, name: str, host: Host) -> DatagramProfiler:
        from railloop.drivers.profilers import points

        decoder = points.Decoder(points.plain, self.z_grows, (0, 1))
        profiler = self.listen(name, host, udp_codec.parse, decoder)
        scan = profiler.read()
        if scan and (width_m := scan.x_m[-1] - scan.x_m[0]) > _WIDEST_M:
            host.links.pop(self.address(host.buses)).close()
            raise DeviceError(f"{name}: its scans are {width_m:.0f} m wide. Send x and z in metres.")
        return profiler
