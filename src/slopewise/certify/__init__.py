"""Certificates: bounds on how far a point's objective is above the optimum."""
