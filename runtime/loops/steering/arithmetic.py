"""Arithmetic for the tick. In Python, a loop over four values or `min(max())` takes three times as long."""

from collections.abc import Callable, Sequence


def clamp(value: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    return low if value < low else high if value > high else value


def differences(values: Sequence[float], others: Sequence[float]) -> Sequence[float]:
    return values[0] - others[0], values[1] - others[1], values[2] - others[2], values[3] - others[3]


def scaled(values: Sequence[float], factor: float) -> list[float]:
    a, b, c, d = values
    return [factor * a, factor * b, factor * c, factor * d]


def map_four(
    function: Callable[[float, float, float], float],
    a: Sequence[float],
    b: Sequence[float],
    c: Sequence[float],
) -> Sequence[float]:
    return (
        function(a[0], b[0], c[0]),
        function(a[1], b[1], c[1]),
        function(a[2], b[2], c[2]),
        function(a[3], b[3], c[3]),
    )


def all_at_least(values: Sequence[float], low: float) -> bool:
    """NaN fails."""
    a, b, c, d = values
    return a >= low and b >= low and c >= low and d >= low


def all_between(values: Sequence[float], low: float, high: float) -> bool:
    """NaN fails."""
    a, b, c, d = values
    return low <= a <= high and low <= b <= high and low <= c <= high and low <= d <= high
