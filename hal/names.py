"""The loops and their devices, in the order used everywhere."""

LOOPS = ("steering", "hydraulic", "maglev")

PROFILERS = ("front_lead", "front_trail", "rear_lead", "rear_trail")
WHEELS = ("front_left", "front_right", "rear_left", "rear_right")
ENCODERS = tuple(f"{wheel}_encoder" for wheel in WHEELS)
NAMES = (*PROFILERS, *WHEELS, *ENCODERS)
AXLES = ("front", "rear")

# The hydraulic rig's channels. Its on/off valves follow from the configured modes.
PRESSURES = ("pressure_a", "pressure_b", "pressure_c", "supply_pressure", "other_load_pressure")
HYDRAULIC_INPUTS = (*PRESSURES, "position", "joystick", "emergency_stop")
SPOOL_OUTPUTS = ("spool", "spool_enable")
OPTIONAL_CHANNELS = ("joystick", "emergency_stop", "spool_enable")
