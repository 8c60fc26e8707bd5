"""Watching a learner, a finished policy or a user's own script."""
