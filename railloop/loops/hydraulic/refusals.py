"""Refuses limits that cannot protect the configured cylinder, and lifts that it cannot do."""

from railloop.models.hydraulic.cylinder import BAR_PA, MODES, Hydraulics, Lift
from railloop.runtime.loops.hydraulic.settings import Safety

_DISTANCE_LIMITS = ("max_drop_m", "max_position_error_m", "max_position_jump_m", "max_frozen_travel_m")


def require_protective(safety: Safety, hydraulics: Hydraulics) -> None:
    low_m, high_m = safety.travel_m(hydraulics)
    overrun_m = safety.overrun_m(hydraulics)
    for key, margin_m, remedy in (
        ("min_position_m", low_m, f"{overrun_m:.4g} or more"),
        ("max_position_m", hydraulics.stroke_m - high_m, f"{hydraulics.stroke_m - overrun_m:.4g} or less"),
    ):
        if margin_m < overrun_m - 1e-4:  # the remedy is rounded
            raise ValueError(
                f"safety.{key}: at full speed the piston needs {overrun_m * 1e3:.1f} mm to stop, "
                f"so it could hit its end stop. Use {remedy}"
            )
    for key in _DISTANCE_LIMITS:
        if (getattr(safety, key) or 0.0) >= hydraulics.stroke_m:
            raise ValueError(
                f"safety.{key}: the whole stroke is {hydraulics.stroke_m:g} m, so this limit never acts. "
                "Lower it, or leave it out"
            )
    if safety.max_pressure_error_pa >= hydraulics.pump_limit_pa:
        raise ValueError(
            "safety.max_pressure_error_pa: it is beyond hydraulics.pump_limit_pa, so this limit never acts. "
            "Lower it, or leave it out"
        )


def require_possible(lift: Lift, key: str, safety: Safety, hydraulics: Hydraulics) -> None:
    highest_pa = safety.highest_pa(hydraulics)
    remedy = "or set expect.outcome to safe_stop to see it fail"
    if lift.other_load_pressure_pa > highest_pa:
        raise ValueError(
            f"{key}.other_load_pressure_pa: above safety.max_pressure_pa, {highest_pa / BAR_PA:.0f} bar. "
            f"Lower it, {remedy}"
        )
    if abs(lift.target_m - lift.start_m) <= hydraulics.arrival_m:
        return
    if lift.target_m > lift.start_m:
        verb, highest_m, most_n = (
            "lift",
            lift.target_m - hydraulics.arrival_m,
            hydraulics.capacity_n(MODES[0]),
        )
    else:
        verb, highest_m, most_n = (
            "lower",
            lift.start_m,
            hydraulics.force_n(hydraulics.lowering_mode, highest_pa),
        )
    most_kg = hydraulics.boom_mass_kg * (most_n / hydraulics.load_n(0.0, highest_m) - 1)
    if most_kg < 0:
        raise ValueError(
            f"hydraulics.boom_mass_kg: this cylinder cannot {verb} even the bare boom at {highest_m:.2f} m. "
            f"Check it, lever_ratio, the areas and pump_limit_pa, {remedy}"
        )
    if lift.load_kg > most_kg:
        raise ValueError(
            f"{key}.load_kg: this cylinder can {verb} at most {int(most_kg)} kg at {highest_m:.2f} m. "
            f"Lighten the load, {remedy}"
        )
