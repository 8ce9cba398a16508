"""How Ape-X DDPG learns, and the presets."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, ValidationError

from railloop.config.errors import explain
from railloop.hal.clock import KEY_TICK_S
from railloop.hal.errors import InputError
from railloop.models.settings import Settings

Tuned = TypeVar("Tuned", bound=Settings)

MAX_ACTORS = 256
_Widths = Annotated[
    list[Annotated[int, Field(ge=2, le=1024, multiple_of=2)]], Field(min_length=2, max_length=8)
]


class Learning(Settings):
    """The hyperparameters. Those that count ticks mean ticks of 10 ms."""

    reward: Literal["precise", "paper"] = Field("precise", description="what a tick earns")
    randomise: float = Field(0.5, ge=0, le=1, description="spread of the plant's parameters")
    slow_share: float = Field(0.2, ge=0, le=1, description="of episodes, driven below the config's speed")
    memory: bool = Field(False, description="the network also sees running averages of its inputs")
    mirror: bool = Field(True, description="left and right are treated exactly alike")
    critic_sees_plant: bool = Field(True, description="its true state, and the torques on their way")
    actor_widths: _Widths = Field([64, 64], description="hidden layers of the policy")
    critic_widths: _Widths = Field([128, 128], description="hidden layers of the value network")
    action_layer: int = Field(0, ge=0, le=1, description="the critic's layer that takes the action")
    actor_rate: float = Field(3e-4, gt=0, le=1, description="learning rate")
    critic_rate: float = Field(1e-3, gt=0, le=1, description="learning rate")
    anneal: bool = Field(True, description="both rates fall to a twentieth over the budget")
    discount: float = Field(0.98, gt=0, le=0.999, description="gamma")
    return_steps: int = Field(5, ge=1, le=50, description="rewards summed before the critic's estimate")
    target_rate: float = Field(0.01, gt=0, le=1, description="tau")
    batch: int = Field(256, ge=1, le=2**16, description="transitions in an update")
    replay_size: int = Field(500_000, ge=1000, le=10**7, description="transitions in the shared replay")
    priority_exponent: float = Field(0.5, ge=0, le=1, description="alpha")
    weight_exponent: float = Field(0.4, ge=0, le=1, description="beta")
    local_size: int = Field(1000, ge=100, le=10**5, description="transitions that an actor sends at once")
    actors: int | None = Field(
        None, ge=1, le=MAX_ACTORS, description="by default the cores less one, up to 10"
    )
    steps_per_update: float = Field(50, gt=0, description="beyond it the actors wait for the learner")
    noise: float = Field(0.2, gt=0, le=1, description="rms of the OU noise, in torque limits")
    noise_spread: float = Field(10, ge=1, description="an episode's noise is up to this many times less")
    noise_pull: float = Field(0.5, gt=0, le=1, description="share of the OU noise that fades in a tick")
    critic_lead: int = Field(500, ge=0, description="updates before the policy's first")
    anchor: float = Field(0.0, ge=0, description="cost of acting unlike the starting policy")
    evaluate_every: int = Field(2000, ge=10, description="updates between evaluations and checkpoints")
    evaluation_seeds: int = Field(4, ge=1, le=100, description="episodes on each config")

    def at_rate(self, tick_s: float) -> "Learning":
        """Return the values for ticks of this length, so that they span the same times."""
        if (ticks := tick_s / KEY_TICK_S) == 1:
            return self
        changes = {
            "discount": self.discount**ticks,
            "return_steps": max(round(self.return_steps / ticks), 1),
            "noise_pull": 1 - (1 - self.noise_pull) ** ticks,
        }
        return self.model_copy(update=changes)


_PAPER_WIDTHS = [200, 400, 400, 50]
_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    # Table 2, with none of the default's additions.
    "paper": {
        "reward": "paper",
        "randomise": 0.0,
        "slow_share": 0.0,
        "mirror": False,
        "critic_sees_plant": False,
        "actor_widths": _PAPER_WIDTHS,
        "critic_widths": _PAPER_WIDTHS,
        "action_layer": 1,
        "actor_rate": 1e-4,
        "critic_rate": 1e-3,
        "anneal": False,
        "discount": 0.99,
        "return_steps": 1,
        "target_rate": 1e-4,
        "batch": 512,
        "replay_size": 10**6,
        "priority_exponent": 0.8,
        "weight_exponent": 0.3,
        "local_size": 10**4,
        "actors": 10,
        "steps_per_update": 500,
        "noise": 0.2,
        "noise_spread": 1,
        "noise_pull": 0.15,
        "critic_lead": 0,
    },
}
# A good policy must not follow a critic that knows nothing yet, nor stray to where it has no data.
_FINE_TUNING = {"actor_rate": 1e-5, "critic_lead": 6000, "anchor": 5.0, "noise": 0.08, "noise_spread": 4}


def learning_for(preset: str, changes: Mapping[str, Any], *, fine_tuning: bool = False) -> Learning:
    presets = {name: (_FINE_TUNING if fine_tuning else {}) | values for name, values in _PRESETS.items()}
    return tuned(Learning, presets, preset, changes)


def tuned(
    model: type[Tuned], presets: Mapping[str, Mapping[str, Any]], preset: str, changes: Mapping[str, Any]
) -> Tuned:
    """Return what `--preset` and `--tune` ask for."""
    if preset not in presets:
        raise InputError(f"--preset {preset!r} is unknown. Use one of: {', '.join(presets)}.")
    try:
        return model.model_validate({**presets[preset], **changes})
    except ValidationError as error:
        raise InputError(f"--tune {explain(model, error.errors()[0])}") from error
