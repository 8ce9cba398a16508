"""Statistics of a sensor's samples at rest, which outliers do not disturb."""

import numpy as np

from railloop.models.kernel import Floats


def trimmed_mean(values: Floats) -> float:
    cut = len(values) // 10
    return float(np.sort(values)[cut : len(values) - cut].mean())


def drift(values: Floats) -> float:
    """Return how far a reading drifted while it was taken, ignoring noise and spikes."""
    return float(np.ptp([np.median(part) for part in np.array_split(values, min(4, len(values)))]))
