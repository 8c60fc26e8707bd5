"""The trials of faults.py, which the tests share."""
