"""Model-based control laws."""

from typing import Literal

# What a law steers by. A full-size vehicle is too fast to follow all of a misaligned, or rough, rail.
Course = Literal["rail", "rough-rail", "centreline"]
