"""Recorded transitions, and the files that hold them."""
