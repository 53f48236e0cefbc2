"""Training the U-net on patches."""
