"""What the profilers of a centred, radial wheelset read along the track."""

import numpy as np

from railloop.loops.steering.config import SteeringConfig
from railloop.models.steering.geometry import track_pieces
from railloop.runtime.loops.steering.measured_score import centred_pose

_SAMPLES = 17


def chord_table(config: SteeringConfig) -> list[list[float]]:
    """Return places, and the offset and yaw at each. They are straight lines but where two pieces meet."""
    if config.centreline:
        return [[0.0], [0.0], [0.0]]
    pieces, spacing_m = track_pieces(config.track, config.vehicle), config.vehicle.profiler_spacing_m
    places_m = np.unique(pieces[:, :1] + spacing_m * np.linspace(-0.5, 0.5, _SAMPLES)).tolist()
    return [
        places_m,
        *map(list, zip(*(centred_pose(pieces, spacing_m, at_m) for at_m in places_m), strict=True)),
    ]
