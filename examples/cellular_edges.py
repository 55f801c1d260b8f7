"""Three templates in turn clean an image, fill its holes and trace its edges."""

import matplotlib.pyplot as plt
import numpy as np

from manifit import CellularNetwork

across, down = np.meshgrid(*[np.linspace(-1, 1, 80)] * 2)
ring = abs(np.hypot(across + 0.35, down + 0.3) - 0.38) < 0.14
diamond = abs(across - 0.45) + abs(down - 0.45) < 0.42
noise = np.random.default_rng(0).normal(0, 0.6, ring.shape)
images = {"input": (np.where(ring | diamond, 1, -1) + noise).clip(-1, 1)}
image = images["input"]
for template in ("noise-removal", "hole-filling", "edges"):
    images[template] = image = CellularNetwork(template).transform(image)

figure, axes = plt.subplots(1, 4, figsize=(10, 2.8), layout="constrained")
for ax, (name, image) in zip(axes, images.items(), strict=True):
    ax.imshow(image, cmap="Greys")
    ax.set(title=name, xticks=[], yticks=[])
figure.savefig("cellular_edges.png")
