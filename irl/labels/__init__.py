"""Comparisons of segments: which there are, and who or what labels them."""

PAGE_FILE = "label.html"
