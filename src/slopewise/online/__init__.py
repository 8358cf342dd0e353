"""Learning from streams: a reader of rows, a learner that takes them, and `Online` around both."""
