"""Keeps a maglev train within a barrier around its reference."""
