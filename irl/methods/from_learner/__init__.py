"""Methods that watch an agent while it learns."""
