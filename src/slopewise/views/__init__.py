"""Plots, the animation and the HTML report: the only code that imports Matplotlib."""
