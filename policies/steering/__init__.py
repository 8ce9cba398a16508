"""The steering loop's laws and shipped networks."""

from typing import Literal

# The path that a law follows. A full-size vehicle is too fast to follow all of a misaligned (rough) rail.
Course = Literal["rail", "rough-rail", "centreline"]
