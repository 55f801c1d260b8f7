"""A Hopfield network rolls downhill in energy, from a damaged pattern to the stored one."""

import matplotlib.pyplot as plt
import numpy as np

from manifit import HopfieldNetwork

across, down = np.meshgrid(*[np.linspace(-1, 1, 24)] * 2)
shapes = [
    abs(np.hypot(across, down) - 0.65) < 0.25,
    abs(abs(across) - abs(down)) < 0.3,
    np.sin(7 * down) > 0,
]
patterns = np.reshape(shapes, (3, -1))
network = HopfieldNetwork(random_state=0).fit(patterns)
cues = patterns ^ (np.random.default_rng(0).random(patterns.shape) < 0.3)

figure, rows = plt.subplots(
    3, 5, figsize=(9, 4.8), width_ratios=[1] * 4 + [2], layout="constrained"
)
for axes, cue in zip(rows, cues, strict=True):
    path = network.trajectory(cue)
    for ax, flips in zip(axes, np.linspace(0, len(path) - 1, 4, dtype=int), strict=False):
        ax.imshow(path[flips].reshape(24, 24), cmap="Greys")
        ax.set(title=f"{flips} flips", xticks=[], yticks=[])
    axes[-1].plot(network.energy(path))
    axes[-1].set_ylabel("energy")
rows[-1, -1].set_xlabel("flips")
figure.savefig("hopfield_recall.png")
