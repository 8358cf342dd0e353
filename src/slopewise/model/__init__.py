"""A fitted model: its predictions, summary, standard errors and file format."""
