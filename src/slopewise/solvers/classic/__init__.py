"""The named methods. Batch, mini-batch and stochastic descent are one solver: see `descent`."""
