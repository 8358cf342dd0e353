"""The HTML report: its findings, its pictures, and the data for its player and its slider."""
