"""The vehicle's devices, in the order used everywhere."""

PROFILERS = ("front_lead", "front_trail", "rear_lead", "rear_trail")
WHEELS = ("front_left", "front_right", "rear_left", "rear_right")
ENCODERS = tuple(f"{wheel}_encoder" for wheel in WHEELS)
NAMES = (*PROFILERS, *WHEELS, *ENCODERS)
AXLES = ("front", "rear")
