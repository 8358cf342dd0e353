"""`method="auto"` for the Huber, quantile and epsilon-insensitive losses.

Each solver here serves one target and yields `Candidate`. `plans` chooses among them, and `targets`
certifies what they yield and puts the targets together.
"""
