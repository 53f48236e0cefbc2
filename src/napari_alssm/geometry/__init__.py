"""Outlines, Fourier curves, poses, alignment and correspondence."""
