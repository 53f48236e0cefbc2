"""Markov chains, their compiled target and their diagnostics."""
