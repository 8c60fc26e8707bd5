"""Comparisons of segments: which there are, and who or what labels them."""

PAGE_FILE = "label.html"
SEGMENTS_FILE = "segments.safetensors"  # the rollouts that a person's comparisons are about
