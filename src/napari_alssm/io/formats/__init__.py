"""Other programs' formats of outlines."""
