"""Linear algebra on plain arrays, which knows nothing of rows or objectives."""
