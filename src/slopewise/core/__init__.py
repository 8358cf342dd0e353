"""The small modules that every layer shares."""
