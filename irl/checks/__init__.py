"""Whether a reward can be trusted, told without the true one."""
