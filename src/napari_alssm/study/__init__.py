"""Many images at once: cohorts and cross-validation."""
