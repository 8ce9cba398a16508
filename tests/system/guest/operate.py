"""Runs in the guest as root. It does what an operator would, and prints each step's result as a JSON line."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

import railloop

RAILLOOP = [sys.executable, "-m", "railloop"]
FOLDER = Path('/home/driver/50% "of" $HOME\\\nit\'s ü')
CONFIG = FOLDER / "bench.yaml"
PROFILERS = ("front_lead", "front_trail", "rear_lead", "rear_trail")
PATIENCE_S = 40  # of the guest's time, which a slow host does not use up


def tell(name, result):
    print(json.dumps({"step": name, "at_s": round(time.monotonic(), 1), "result": result}))


def call(*command, user=None, check=False):
    groups = {"user": user, "group": user, "extra_groups": os.getgrouplist(user, 0)[1:]} if user else {}
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=check, **groups)
    return {"status": done.returncode, "out": done.stdout, "err": done.stderr}


def ctl(*words, user="driver"):
    return call(*RAILLOOP, "ctl", *words, "--json", user=user)


def unit():
    return dict(line.split("=", 1) for line in call("systemctl", "show", "railloop")["out"].splitlines())


def journal():
    lines = call("journalctl", "--unit=railloop", "--output=json", "--all")["out"].splitlines()
    return [[entry["PRIORITY"], entry["MESSAGE"]] for entry in map(json.loads, lines)]


def set_up():
    FOLDER.mkdir()
    shutil.copy(
        Path(railloop.__file__).parent / "loops/steering/presets/steering-bench.calibration.json",
        FOLDER / "c.json",
    )
    config = {
        "extends": "steering-bench",
        "calibration": "c.json",
        "speed_m_per_s": 0.5,
        "track": {"sections": [{"length_m": 0.5}], "run_out_m": 2},
        "devices": {name: {"driver": "simulated"} for name in PROFILERS},
        "buses": {
            "can": {"interface": "socketcan", "channel": "bench-0", "heartbeat_timeout_s": 0.2},
            "spare": {"interface": "socketcan", "channel": "can0", "bitrate": 500_000},
        },
    }
    CONFIG.write_text(json.dumps(config))
    for user in ("driver", "stranger"):
        call("useradd", "--user-group", "--no-create-home", user, check=True)


def install():
    CONFIG.chmod(0o600)
    tell("install_unreadable", call(*RAILLOOP, "service", "install", str(CONFIG)))
    CONFIG.chmod(0o644)
    tell("install", call(*RAILLOOP, "service", "install", str(CONFIG)))
    tell("enabled", call("systemctl", "is-enabled", "railloop"))
    call("usermod", "-aG", "railloop", "driver", check=True)


def wait_for(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.5)


def start():
    call("ip", "link", "add", "bench-0", "type", "vcan", check=True)
    wait_for(lambda: call("ip", "link", "show", "dev", "bench-0", "up")["out"])  # by its unit, unasked
    emulator = subprocess.Popen(
        ["nice", "-n", "-10", *RAILLOOP, "emulate", str(CONFIG)],
        env=os.environ | {"NUMBA_CACHE_DIR": "/var/cache/railloop/numba"},
        stdout=subprocess.PIPE,
        text=True,
    )
    assert any(line.startswith("Ready") for line in emulator.stdout)
    tell("start", call("systemctl", "start", "railloop"))
    tell("ready", unit())
    tell("links", json.loads(call("ip", "-details", "-json", "link")["out"]))
    return emulator


def scheduling():
    pids = Path("/sys/fs/cgroup/system.slice/railloop.service/cgroup.procs").read_text().split()
    return {pid: [os.sched_getparam(int(pid)).sched_priority, Path("/proc", pid).owner()] for pid in pids}


def hang():
    os.kill(int(unit()["MainPID"]), signal.SIGSTOP)
    wait_for(lambda: (now := unit())["NRestarts"] != "0" and now["SubState"] == "running")
    tell("restarted", unit())


def main():
    set_up()
    install()
    emulator = start()
    tell("status", ctl("status"))
    tell("stranger", ctl("status", user="stranger"))
    tell("scheduling", scheduling())
    tell("zero", ctl("zero"))
    tell("drive", ctl("start"))
    hang()
    tell("status_after_restart", ctl("status"))
    call("systemctl", "stop", "railloop")
    tell("stopped", unit())
    tell("logs", {path.name: path.stat().st_size for path in Path("/var/lib/railloop").rglob("*.mcap")})
    emulator.terminate()
    tell("emulator", emulator.stdout.read())


try:
    main()
except Exception:
    tell("crash", traceback.format_exc())
tell("journal", journal())
