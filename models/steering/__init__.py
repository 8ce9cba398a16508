"""The steered vehicle's equations, its track and its score."""
