"""Cross-validation, and agreement with labels."""
