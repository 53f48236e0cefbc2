"""The one record of an image: its schema, what follows from it, and where it is kept."""
