"""`method="auto"` for the Huber, quantile and epsilon-insensitive losses.

Each solver here serves one target and yields a `Candidate`. `one_target` runs a plan's
stages and certifies what they yield, and `targets` puts the targets together.
"""
