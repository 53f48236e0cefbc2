"""Learning each part of a model from a dataset."""
