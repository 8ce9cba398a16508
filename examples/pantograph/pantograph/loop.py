"""The pantograph's config, laws, channels and limits."""

from pydantic import Field

from pantograph.plant import Parameters, Plant
from railloop.channels import Actuator, ChannelConfig, ChannelLoop, Laws, Metric, Sensor, Signals, Values


class PantographConfig(ChannelConfig):
    target_n: float = Field(100.0, ge=40, le=140, description="the contact force to hold")
    max_contact_n: float = Field(250.0, gt=0, le=400, description="above this, the pantograph is lowered")
    plant: Parameters = Field(Parameters(), description="The simulated pantograph and wire.")


class PantographLaws(Laws):
    signals = Signals("pantograph", 100.0, ("target_n", "error_n", "integral_n_s"), ("lift_n",))
    laws = ("regulator", "constant_lift")

    def regulator(self, target_n: float, error_n: float, integral_n_s: float) -> list[float]:
        return [target_n + 0.7 * error_n + 1.0 * integral_n_s]

    def constant_lift(self, target_n: float, error_n: float, integral_n_s: float) -> list[float]:
        return [target_n]


class Pantograph(ChannelLoop[PantographConfig]):
    sensors = {"contact_n": Sensor(low=-20, high=500, noise=0.5)}
    actuators = {"lift_n": Actuator(low=0, high=200, safe=0, max_rate_per_s=300)}  # with no lift, it sinks
    fallback = "constant_lift"
    derived = {"error_n": 0.0, "integral_n_s": 0.0, "unexplained_n": 0.0}
    scored_after_s = 3.0  # it has risen to the wire by then
    scores = {
        "mean_contact_n": Metric("mean contact force, N", "true_contact_n", "mean"),
        "contact_std_n": Metric("its standard deviation, N", "true_contact_n", "std"),
        "max_contact_n": Metric("largest contact force, N", "true_contact_n", "max"),
    }

    def plant(self) -> Plant:
        return Plant(self.config.plant)

    def derive(self, values: Values, tick_s: float) -> Values:
        error_n = values["target_n"] - values["contact_n"]
        integral_n_s = min(max(values["integral_n_s"] + error_n * tick_s, -40), 40)
        # Over a second or so, the wire carries nearly all the lift. If not, the sensor is wrong.
        unexplained_n = values["unexplained_n"]
        unexplained_n += (values["lift_n"] - values["contact_n"] - unexplained_n) * tick_s
        return {"error_n": error_n, "integral_n_s": integral_n_s, "unexplained_n": unexplained_n}

    def reason_to_hand_over(self, values: Values) -> str | None:
        return "the contact force is far above its target" if values["error_n"] < -80 else None

    def reason_to_stop(self, values: Values) -> str | None:
        if values["contact_n"] > self.config.max_contact_n:
            return f"the contact force is {values['contact_n']:.0f} N"
        if abs(values["unexplained_n"]) > 50:
            return "the measured contact force does not fit the lift"
        return None
