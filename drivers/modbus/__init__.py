"""WAGO and Beckhoff I/O couplers, over Modbus TCP and RTU. docs/devices/modbus.md describes them."""
