"""Whether a policy holds the barrier along the route, with samples as old as the devices'."""

from typing import Any

from railloop.checks.finding import Finding
from railloop.checks.preflight import PreflightChecks
from railloop.loops.maglev.config import MaglevConfig
from railloop.runtime.core.listeners import Summary
from railloop.sim_hal.faults import Fault

_BENCHMARK_S = 20.0
_LONGEST_TRIAL_S = 1800.0


class MaglevChecks(PreflightChecks[MaglevConfig]):
    """The maglev part of `railloop check`."""

    def trial_changes(self, age_s: float) -> dict[str, Any]:
        config = self.config
        late = [
            Fault(at_s=0, device=name, kind="delay", delay_s=age_s)
            for name in ("position", "speed")
            if age_s > config.tick_s / 2
        ]
        return {
            "plant": config.vehicle if config.real_devices else config.plant,
            "faults": late,
            "duration_s": _BENCHMARK_S if config.benchmark else _LONGEST_TRIAL_S,
        }

    def verdict(self, subject: str, trial: MaglevConfig, summary: Summary) -> Finding:
        facts, metrics = f"{trial.policy} ({summary['engine']})", summary["metrics"]
        harm = "; ".join(summary.get("harms", {}).values())
        if failure := summary.get("reason") or summary.get("fallback") or harm:
            weak = "force_limit" in summary["overrides"]
            remedy = (
                "Lower route.acceleration_m_per_s2, or use another policy." if weak else "Use another policy."
            )
            return Finding(subject, "fail", f"{facts}: fails in simulation ({failure}). {remedy}")
        seconds = summary["ticks"] * trial.tick_s
        return Finding(
            subject,
            "ok",
            f"{facts}: within {metrics['max_error_mm']:.2f} mm for {seconds:.0f} s in simulation",
        )
