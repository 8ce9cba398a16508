"""How well a maglev run kept to its reference."""

from math import isfinite, nan

_SETTLED_SHARE = 0.05  # of the first error
_TRANSIENT_S = 1.0


class Score:
    """The benchmark starts off its reference, so it has a settling time and its first second is left out."""

    def __init__(self, *, benchmark: bool) -> None:
        self._benchmark = benchmark
        self.clear()

    def clear(self) -> None:
        self._band_m = self._unsettled_s = nan
        self._settled = False
        self._peaks = dict.fromkeys(
            ("max_error_mm", "stop_error_mm", "peak_force_kn", "coupler_force_kn"), -1.0
        )

    def add_error(self, time_s: float, error_m: float) -> None:
        size_m = abs(error_m)
        if self._band_m != self._band_m:
            self._band_m = _SETTLED_SHARE * size_m
        self._settled = size_m <= self._band_m
        if not self._settled:
            self._unsettled_s = time_s
        if time_s >= _TRANSIENT_S or not self._benchmark:
            self._raise("max_error_mm", size_m * 1e3)

    def add_stop(self, error_m: float) -> None:
        self._raise("stop_error_mm", abs(error_m) * 1e3)

    def add_forces(self, motor_n: float, coupler_n: float = nan) -> None:
        if not self._benchmark:
            self._raise("peak_force_kn", abs(motor_n) / 1e3)
            self._raise("coupler_force_kn", coupler_n / 1e3)

    def metrics(self) -> dict[str, float | None]:
        """None stands for what does not apply, or was not reached."""
        settles = self._benchmark and self._settled and self._band_m > 0
        peaks = {name: peak if peak >= 0 else None for name, peak in self._peaks.items()}
        return {"settling_time_s": round(self._unsettled_s, 6) if settles else None, **peaks}

    def _raise(self, name: str, value: float) -> None:
        if value > self._peaks[name] and isfinite(value):
            self._peaks[name] = value
