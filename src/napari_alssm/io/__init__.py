"""Radiographs, outline formats, datasets and result files."""
