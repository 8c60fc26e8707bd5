"""Putting a recovered reward into the user's own training code."""
