"""Identify an unknown filter from its input and noisy output, and follow it when it changes.

Run `python examples/system_identification.py [picture.png]`.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import slopewise as sw

TAPS, BEFORE, AFTER, NOISE_DB = 16, 1500, 1000, -50

rng = np.random.default_rng(0)
signal = rng.normal(size=BEFORE + AFTER + TAPS - 1)
# Each row holds the latest 16 samples, the newest first.
X = np.lib.stride_tricks.sliding_window_view(signal, TAPS)[:, ::-1]

# The system is an echo that dies away, until someone moves the microphone.
old, new = rng.normal(size=(2, TAPS)) * 0.85 ** np.arange(TAPS)
y = np.concatenate([X[:BEFORE] @ old, X[BEFORE:] @ new])
noise = y.std() * 10 ** (NOISE_DB / 20)
y += noise * rng.normal(size=len(y))

filters = {
    "exact, remembering every row": sw.Online(),
    "exact, forget=0.99": sw.Online(forget=0.99),
    "nlms": sw.Online("nlms"),
}
for name, online in filters.items():
    online.run(X, y)
    miss = np.linalg.norm(online.model.coef - new) / np.linalg.norm(new)
    print(f"{name:30} is {20 * np.log10(miss):5.1f} dB from the new taps")

figure = Figure(figsize=(7.2, 4.2), layout="constrained")
ax = sw.plot.running_loss(filters, ax=figure.add_subplot())
ax.axhline(noise**2, color="grey", linewidth=0.8, zorder=0, label="the noise")
ax.legend(loc="upper left", bbox_to_anchor=(0.12, 1), frameon=False, fontsize=9)
ax.set_title("Learning curves: the system changes at row 1,500", loc="left", fontweight="bold")
picture = sys.argv[1] if len(sys.argv) > 1 else "system_identification.png"
figure.savefig(picture, dpi=110)
print(f"The learning curves are in {picture}")
