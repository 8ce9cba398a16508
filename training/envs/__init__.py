"""Gymnasium environments. Importing this registers them."""

import gymnasium

from railloop.training.evaluation.steering import TRACKS

for _name, _configs in {
    "Steering": "steering-scale",
    "SteeringScale": "steering-scale",
    "SteeringFull": TRACKS,
}.items():
    gymnasium.register(
        f"railloop/{_name}-v0", "railloop.training.envs.steering:SteeringEnv", kwargs={"config": _configs}
    )
gymnasium.register("railloop/Hydraulic-v0", "railloop.training.envs.hydraulic:HydraulicEnv")
