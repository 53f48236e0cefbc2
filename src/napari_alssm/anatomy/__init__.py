"""Anatomies as data: bones, joints and measures."""
