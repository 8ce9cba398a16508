"""Refuses limits that cannot protect the configured cylinder, and lifts that it cannot do."""

from railloop.models.hydraulic.cylinder import BAR_PA, MODES, Hydraulics, Lift
from railloop.runtime.loops.hydraulic.settings import Limits, Safety

_DISTANCE_LIMITS = ("max_drop_m", "max_position_error_m", "max_position_jump_m", "max_frozen_travel_m")


def require_protective(limits: Limits, hydraulics: Hydraulics) -> None:
    low_m, high_m = limits.travel_m
    overrun_m = limits.overrun_m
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
        if getattr(limits, key) >= hydraulics.stroke_m:
            raise ValueError(
                f"safety.{key}: the whole stroke is {hydraulics.stroke_m:g} m, so this limit never acts. "
                "Lower it, or leave it out"
            )
    margin_m = min(low_m, hydraulics.stroke_m - high_m)
    max_error_m = 2 * max(margin_m, Safety().limits(hydraulics).max_position_error_m)
    if limits.max_position_error_m > max_error_m + 1e-4:
        raise ValueError(
            f"safety.max_position_error_m: a stroke limit is only {margin_m * 1e3:.0f} mm from its end stop, "
            f"so this cannot protect it. Use {max_error_m:.4g} or less, or move min_position_m and "
            "max_position_m inward"
        )
    if limits.max_pressure_error_pa >= hydraulics.pump_limit_pa:
        raise ValueError(
            "safety.max_pressure_error_pa: it is beyond hydraulics.pump_limit_pa, so this limit never acts. "
            "Lower it, or leave it out"
        )


def require_possible(lift: Lift, key: str, limits: Limits, hydraulics: Hydraulics) -> None:
    remedy = "or set expect.outcome to safe_stop to see it fail"
    if lift.other_load_pressure_pa > limits.max_pressure_pa:
        raise ValueError(
            f"{key}.other_load_pressure_pa: above safety.max_pressure_pa, "
            f"{limits.max_pressure_pa / BAR_PA:.0f} bar. Lower it, {remedy}"
        )
    if abs(lift.target_m - lift.start_m) <= hydraulics.arrival_m:
        return
    if lift.target_m > lift.start_m:
        verb, highest_m = "lift", lift.target_m - hydraulics.arrival_m
        max_n = hydraulics.capacity_n(MODES[0])
    else:
        verb, highest_m = "lower", lift.start_m
        max_n = hydraulics.force_n(hydraulics.lowering_mode, limits.max_pressure_pa)
    max_kg = hydraulics.boom_mass_kg * (max_n / hydraulics.load_n(0.0, highest_m) - 1)
    if max_kg < 0:
        raise ValueError(
            f"hydraulics.boom_mass_kg: this cylinder cannot {verb} even the bare boom at {highest_m:.2f} m. "
            f"Check it, lever_ratio, the areas and pump_limit_pa, {remedy}"
        )
    if lift.load_kg > max_kg:
        raise ValueError(
            f"{key}.load_kg: this cylinder can {verb} at most {int(max_kg)} kg at {highest_m:.2f} m. "
            f"Lighten the load, {remedy}"
        )
