"""Radiographs, outlines and results as napari layers."""
