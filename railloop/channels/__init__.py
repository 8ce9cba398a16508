"""Ready-made parts for a loop whose sensors and actuators are scalar channels. See docs/own-loop.md."""

from railloop.channels.config import ChannelConfig
from railloop.channels.laws import Laws
from railloop.channels.loop import ChannelLoop
from railloop.channels.score import Metric
from railloop.config.model import overlaid_on
from railloop.hal.channels import Actuator, Sensor, Values
from railloop.models.settings import Settings
from railloop.policies.policy import Signals

__all__ = [
    "Actuator",
    "ChannelConfig",
    "ChannelLoop",
    "Laws",
    "Metric",
    "Sensor",
    "Settings",
    "Signals",
    "Values",
    "overlaid_on",
]
