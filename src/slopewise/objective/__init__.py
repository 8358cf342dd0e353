"""The textbook formulas. Each is written once, and runs on arrays and inside kernels alike."""
