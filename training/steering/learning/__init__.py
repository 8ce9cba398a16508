"""Reinforcement learning of a steering policy. docs/training.md describes it."""
