"""The maglev plants and their simulated devices."""
