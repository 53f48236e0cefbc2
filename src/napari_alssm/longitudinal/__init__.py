"""Change between visits."""
