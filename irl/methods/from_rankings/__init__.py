"""Methods that learn from which behaviour is better."""
