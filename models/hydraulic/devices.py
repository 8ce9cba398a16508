"""The rig's channels. Its on/off valves follow from the configured modes."""

PRESSURES = ("pressure_a", "pressure_b", "pressure_c", "supply_pressure", "other_load_pressure")
HYDRAULIC_INPUTS = (*PRESSURES, "position", "joystick", "emergency_stop")
SPOOL_OUTPUTS = ("spool", "spool_enable")
OPTIONAL_CHANNELS = ("joystick", "emergency_stop", "spool_enable")
