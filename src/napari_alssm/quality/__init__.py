"""Doubts about a result, as data."""
