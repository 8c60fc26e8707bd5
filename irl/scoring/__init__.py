"""Returns, controls, reward agreement and intervals."""
