"""A person's work on a study."""
