"""Compiled loops. Only this package imports Numba, and it is imported on first need."""
