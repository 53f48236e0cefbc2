"""Training and calibrating the fine stage."""
