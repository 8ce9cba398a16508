"""A loop's status, for people."""

from railloop.runtime.core.control.line import Message


def describe_motion(status: Message) -> str:
    figures = (("position_m", "m"), ("speed_m_per_s", "m/s"))
    digits = 3 if status.get("loop") == "hydraulic" else 2
    parts = [
        f"{round(status[key], digits) + 0.0:.{digits}f} {unit}"
        for key, unit in figures
        if status.get(key) is not None
    ]
    others = (("mode", "mode {:g}"), ("target_m", "target {:g} m"))
    return ", ".join(
        parts + [text.format(status[key]) for key, text in others if status.get(key) is not None]
    )


def describe_end(summary: Message) -> str:
    verdict = "Completed" if summary["outcome"] == "completed" else f"Safe stop ({summary['reason']})"
    parts = [verdict, *(f"{key} {summary[key]}" for key in ("fallback", "label", "log") if summary.get(key))]
    return ", ".join(parts)


def describe_status(status: Message) -> str:
    return "\n".join(f"{name:10}{text}" for name, text in status_lines(status).items())


def status_lines(status: Message) -> dict[str, str]:
    latency, overruns = status["timing"]["latency_us"], status["timing"]["overruns"]
    lines = {
        "State": status["state"] + (f" ({status['reason']})" if status["reason"] else ""),
        "Run": status["label"],
        "Motion": describe_motion(status),
        "Policy": f"{status['policy']}, engine {status['engine']}",
        "Ticks": f"{status['ticks']}, and {overruns} missed",
        "Latency": f"{latency['p50']:.0f} µs median, {latency['p99']:.0f} at 99%, {latency['max']:.0f} worst",
        "Last run": status["last_run"] and describe_end(status["last_run"]),
        "Loop": f"{status['config']}, {'real' if status['real_devices'] else 'simulated'} devices, "
        f"process {status['pid']}",
    }
    return {name: text for name, text in lines.items() if text}
