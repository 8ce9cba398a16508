"""A wheelset's pose from the two profilers ahead of it and behind it."""


def wheelset_pose(lead_offset_m: float, trail_offset_m: float, spacing_m: float) -> tuple[float, float]:
    """Lateral displacement in m and yaw in rad, by Eq. 30-31. The rail seems to move the opposite way."""
    return -(lead_offset_m + trail_offset_m) / 2, -(lead_offset_m - trail_offset_m) / spacing_m
