"""Emulated I/O couplers. They share no protocol code with the driver, nor with pymodbus."""
