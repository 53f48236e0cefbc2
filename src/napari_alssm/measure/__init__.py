"""Widths and areas as plain functions of outlines."""
