"""What outlines are plausible before the image is seen."""
