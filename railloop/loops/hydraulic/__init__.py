"""The hydraulic loop."""

from pathlib import Path

from railloop.hal.plugins import Command, LoopSpec

SPEC = LoopSpec(
    folder=Path(__file__).parent,
    default_preset="hydraulic",
    config="railloop.loops.hydraulic.config:HydraulicConfig",
    factory="railloop.loops.hydraulic.factory:HydraulicFactory",
    policy_target="railloop.policies.hydraulic.target:HydraulicTarget",
    commands=(Command("target", "target_m", "Move the piston to a position."),),
    view="railloop.loops.hydraulic.view:HydraulicView",
    checks="railloop.loops.hydraulic.checks:HydraulicChecks",
    calibration="railloop.loops.hydraulic.calibrating.job:HydraulicCalibrationJob",
    emulator_control="railloop.loops.hydraulic.emulator_control:HydraulicEmulatorControl",
    evaluation="railloop.training.hydraulic.evaluation:HydraulicEvaluation",
    migrations="railloop.loops.hydraulic.migrations:from_format_1",
)
