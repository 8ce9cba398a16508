"""The maglev loop."""

from pathlib import Path

from railloop.hal.plugins import Command, LoopSpec

SPEC = LoopSpec(
    folder=Path(__file__).parent,
    default_preset="maglev-train",
    config="railloop.loops.maglev.config:MaglevConfig",
    factory="railloop.loops.maglev.factory:MaglevFactory",
    policy_target="railloop.policies.maglev.target:MaglevTarget",
    commands=(
        Command("speed", "speed_m_per_s", "Set the speed limit.", low=0),
        Command("target", "target_m", "Set the next stop."),
        Command("zero", "position_m", "Say where the vehicle stands.", default=0.0, scripted=False),
    ),
    view="railloop.loops.maglev.view:MaglevView",
    checks="railloop.loops.maglev.checks:MaglevChecks",
    emulator_control="railloop.loops.maglev.emulator_control:MaglevEmulatorControl",
    evaluation="railloop.training.maglev.evaluation:MaglevEvaluation",
    migrations="railloop.loops.maglev.migrations:from_format_1",
)
