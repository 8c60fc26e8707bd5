"""Policies and rewards, and their files."""
