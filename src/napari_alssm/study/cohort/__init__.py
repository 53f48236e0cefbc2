"""Measuring many images, here or on a cluster."""
