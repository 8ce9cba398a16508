"""Times one program. It is a small process of its own, as a child's peak memory counts from its parent's."""

import json
import os
import re
import resource
import subprocess
import sys
import time
from http.client import HTTPConnection

_KIB_PER_MB = 1e6 / 1024


def main() -> None:
    """A server is timed until it prints `ready`, and has served its page if that captures a port."""
    command, ready = json.load(sys.stdin)
    output, served_s = [], None
    started_s = time.perf_counter()
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"NUMBA_DEBUG_CACHE": "1"},
    ) as process:
        for line in process.stdout or ():
            output.append(line)
            if ready and not served_s and (found := re.match(ready, line)):
                try:
                    for port in found.groups():
                        (page := HTTPConnection("127.0.0.1", int(port))).request("GET", "/")
                        page.getresponse().read()
                        page.close()
                    served_s = time.perf_counter()
                finally:
                    process.terminate()
    reading = {
        "seconds": (served_s or time.perf_counter()) - started_s,
        "peak_mb": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / _KIB_PER_MB,
        "status": process.returncode,
        "broke": bool(ready and not served_s) or any(line.startswith("Traceback") for line in output),
        "compiled": any(line.startswith("[cache] data saved") for line in output),
        "last_line": next((line.strip() for line in reversed(output) if not line.startswith("[cache]")), ""),
    }
    print(json.dumps(reading))
