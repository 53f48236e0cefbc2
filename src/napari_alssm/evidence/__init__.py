"""What the image says about outlines."""
