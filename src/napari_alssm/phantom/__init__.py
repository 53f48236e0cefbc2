"""Simulated radiographs with exact outlines."""
