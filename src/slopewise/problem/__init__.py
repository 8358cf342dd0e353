"""What is minimised: the objective, its curvature, and bounds on the distance to its optimum."""
