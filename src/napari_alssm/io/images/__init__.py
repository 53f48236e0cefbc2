"""The file formats of radiographs."""
