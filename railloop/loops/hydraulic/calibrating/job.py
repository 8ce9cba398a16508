"""`railloop calibrate` for the hydraulic rig."""

from railloop.calibrating.job import CalibrationJob
from railloop.calibrating.operators import Operator
from railloop.calibration.hydraulic.record import HydraulicCalibration
from railloop.hal.clock import Clock
from railloop.loops.hydraulic.calibrating.procedure import References, calibrate, checked_references
from railloop.loops.hydraulic.config import HydraulicConfig


class HydraulicCalibrationJob(CalibrationJob):
    """Finds each analog sensor's zero and span, and the spool's overlap."""

    record = HydraulicCalibration
    options = References._fields
    motion = "moves the piston"

    def __init__(self, config: HydraulicConfig, **options: tuple[float, float]) -> None:
        self._config, self._references = config, checked_references(config, References(**options))

    def run(self, clock: Clock, operator: Operator) -> tuple[HydraulicCalibration, list[str]]:
        return calibrate(self._config, clock, operator, self._references)

    def findings(self, calibration: HydraulicCalibration) -> list[str]:
        def line(name: str, zero: float, span: float) -> str:
            factor, unit = (
                (1e-5, " bar") if "pressure" in name else (1e3, " mm") if name == "position" else (1, "")
            )
            shown = f"{zero * factor:+.3f}{unit}"
            return f"{name:20} zero {shown:14} span {span:+.4f}{', reversed' * (span < 0)}"

        spool = calibration.spool
        return [
            *(line(name, each.zero, each.span) for name, each in calibration.sensors.items()),
            f"{'spool':20} overlap {spool.lifting_overlap_m * 1e3:.2f} mm lifting, "
            f"{spool.lowering_overlap_m * 1e3:.2f} mm lowering",
        ]
