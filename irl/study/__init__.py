"""`run`, studies of many runs, and their reports."""
