"""The driver in its own process, on real time, against pymodbus's server. No time limit here is tight."""

import asyncio
import socket
import subprocess
import sys
import threading
from math import isnan

import pytest
from pymodbus import FramerType
from pymodbus.datastore import ModbusDeviceContext, ModbusSequentialDataBlock, ModbusServerContext
from pymodbus.server import ModbusTcpServer

from railloop.drivers.driver import Host
from railloop.drivers.modbus.settings import Channel, Coupler
from railloop.runtime.core.clocks import MonotonicClock

IMAGE = {"input_words": 2, "output_words": 1, "input_bits": 16, "output_bits": 16}
PATIENT = {"timeout_s": 10, "tick_timeout_s": 10, "watchdog_s": 10}
REGISTERS = {
    "wago": {0x1006: 1, 0x1022: 16, 0x1023: 32, 0x1024: 16, 0x1025: 16, 0x2002: 0x1234, 0x2011: 750},
    "beckhoff": {0x1000: 0x4B42, 0x1010: 16, 0x1011: 32, 0x1012: 16, 0x1013: 16, 0x1120: 1000},
}


@pytest.fixture
def server():
    """Returns its port, and the last values that it has decoded for each function and address."""
    loop, written, started = asyncio.new_event_loop(), {}, []
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def note(sending, pdu):
        if not sending and pdu.function_code in (15, 16):
            written[pdu.function_code, pdu.address] = list(
                pdu.bits if pdu.function_code == 15 else pdu.registers
            )
        return pdu

    async def start(make, framer):
        blocks = {
            "di": [at == 9 for at in range(16)],
            "co": [False] * 16,
            "ir": [0x3FF8, 0x0003],
            "hr": [REGISTERS[make].get(at, 0) for at in range(0x2020)],
        }
        device = ModbusDeviceContext(
            **{key: ModbusSequentialDataBlock(1, each) for key, each in blocks.items()}
        )
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = free.getsockname()
        started.append(
            ModbusTcpServer(ModbusServerContext(device), framer=framer, address=address, trace_pdu=note)
        )
        await started[0].serve_forever(background=True)
        return address[1], written

    yield lambda *how: asyncio.run_coroutine_threadsafe(start(*how), loop).result()
    asyncio.run_coroutine_threadsafe(started[0].shutdown(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.mark.parametrize(("make", "framer"), [("wago", FramerType.SOCKET), ("beckhoff", FramerType.RTU)])
def test_the_driver_works_against_pymodbus_own_server(server, make, framer):
    port, written = server(make, framer)
    tcp, rtu = {"host": "127.0.0.1", "port": port}, {"serial_port": f"socket://127.0.0.1:{port}"}
    coupler = Coupler(make=make, **(tcp if make == "wago" else rtu), **IMAGE, **PATIENT)
    host, spool_at = Host(MonotonicClock(), 0.01, {"io": coupler}), (16, 0 if make == "wago" else 0x0800)
    try:
        good, broken, off, on, spool, first, last = (
            channel.open("channel", host)
            for channel in (
                *(
                    Channel(input_word=at, counts=[0, 0x7FF8], range=[4, 20], broken_wire="status_bits")
                    for at in (0, 1)
                ),
                *(Channel(input_bit=at) for at in (1, 9)),
                Channel(output_word=0, counts=[-0x7FFF, 0x7FFF], range=[-10, 10], safe=0),
                *(Channel(output_bit=at) for at in (0, 14)),
            )
        )
        assert good.read().value == pytest.approx(12, abs=0.002) and isnan(broken.read().value)
        assert (off.read().value, on.read().value) == (0, 1)
        spool.write(-10), first.write(0), last.write(1)
        [link] = host.links.values()
        assert host.wait_for(lambda: spool.arm() or link.flush() or last.read().value == 1, 60)
        assert written[spool_at] == [0x8001] and written[15, 0][:15] == [False] * 14 + [True]
    finally:
        host.close()
    assert written[spool_at] == [0] and not any(written[15, 0]) and not good.counts["failed polls"]


def test_the_loops_own_process_never_imports_pymodbus():
    code = "import sys, railloop.drivers.modbus.channels; sys.exit('pymodbus' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
