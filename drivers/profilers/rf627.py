"""The driver for RIFTEK RF627 profilers."""

from typing import ClassVar, Literal

from pydantic import Field

from railloop.drivers.driver import Host, Wiring
from railloop.drivers.profilers import rf627_codec
from railloop.drivers.profilers.datagrams import DatagramDriver, DatagramProfiler, Direction

_SCAN_RATE_HZ = 485.0  # as delivered


class Rf627(DatagramDriver):
    """A RIFTEK RF627 profiler, over UDP."""

    model: ClassVar[str] = "RF627"
    remedy: ClassVar[str] = (
        "Check power, cable and firewall, and that the scanner's page has the stream on and sent there."
    )

    driver: Literal["rf627"] = Field("rf627", description="RIFTEK RF627, over UDP")
    port: int = Field(50001, ge=1, le=65535, description="the UDP port that this scanner alone sends to")
    z_grows: Direction = Field("down", description="which way the scanner's z grows; down is away from it")

    def sample_age_s(self, wiring: Wiring) -> float:
        return 0.5 / _SCAN_RATE_HZ

    def open(self, name: str, host: Host) -> DatagramProfiler:
        from railloop.drivers.profilers import points

        decoder = points.Decoder(points.rf627, self.z_grows, (0, 1, 1.0, 1.0))
        return self.listen(name, host, rf627_codec.parse, decoder)
