"""The posterior, and locating, fitting and sampling it."""
