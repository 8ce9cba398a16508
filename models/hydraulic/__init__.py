"""The cylinder's parameters, its circuits and its score."""
