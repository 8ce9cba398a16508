"""Learning the hydraulic mode selector, and the optimum that it is judged by."""
