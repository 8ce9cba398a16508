"""Tells railloop where the loop's parts are. Every command imports this file, so it stays light."""

from pathlib import Path

from railloop.hal.plugins import Command, LoopSpec

SPEC = LoopSpec(
    folder=Path(__file__).parent,
    default_preset="pantograph",
    config="pantograph.loop:PantographConfig",
    factory="pantograph.loop:Pantograph",
    policy_target="pantograph.loop:PantographLaws",
    commands=(Command("force", "target_n", "Set the contact force to hold, in N.", low=40, high=140),),
)
