"""Marks that the mutation check understands."""


def long_run(test):
    """Leave a test out of the mutation check, which would repeat it for each mutant that survives."""
    test.long_run = True
    return test
