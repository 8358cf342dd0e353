"""Draw the picture at the top of the README: python examples/descent_picture.py [FILE]."""

import sys

from matplotlib import pyplot
from PIL import Image

import slopewise as sw

path = sys.argv[1] if len(sys.argv) > 1 else "docs/images/descent.png"

X, y = sw.make_data(100, [1.5], intercept=4, noise=0.9, x_range=(-0.8, 4), random_state=3)
start = {"coef_init": 0.6, "intercept_init": -2}
steps = {"learning_rate": 0.2, "beta1": 0.55, "max_steps": 60}
runs = sw.compare(X, y, ["gd", "momentum", "adam"], **start, **steps)

figure, (left, middle, right) = pyplot.subplots(
    1, 3, figsize=(11.5, 3.7), width_ratios=(1, 1.45, 1), layout="constrained"
)
sw.plot.fit(runs.models["gd"], X, y, ax=left)
sw.plot.path(runs, X, y, ax=middle)
sw.plot.loss(runs, measure="excess", ax=right)

# The lines that plain descent tried on its way.
history, ends = runs.models["gd"].history, [X.min(), X.max()]
for step in range(12):
    line = history.intercept[step] + history.coef[step] * ends
    left.plot(ends, line, color="#0072B2", linewidth=0.8, alpha=0.2 + step / 40, zorder=1)
left.set(xlabel="x", ylim=(-3, 13))
middle.set(ylabel="slope")

figure.savefig(path, dpi=130)
with Image.open(path) as picture:
    small = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2)
small.save(path, optimize=True)
