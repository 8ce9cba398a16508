"""The maglev plants' parameters and equations, the route and the score."""
