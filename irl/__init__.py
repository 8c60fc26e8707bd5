"""Learning, watching, recovering and scoring."""
