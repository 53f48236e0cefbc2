"""What the panels of a viewer share, and the work that changes it."""
