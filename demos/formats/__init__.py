"""Other people's formats. Each module has `recognizes` and `read`; some have `write`."""
