"""A steering network that imitates a static law, optimised on the linear vehicle."""
