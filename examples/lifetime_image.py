"""A fluorescence lifetime image: the photon counts of each pixel are one decay."""

import matplotlib.pyplot as plt
import numpy as np

import fastfit as ff


def decay(t, amplitude, lifetime, background):
    return amplitude * np.exp(-t / lifetime) + background


t = np.linspace(0, 12, 64)  # ns
row, column = np.mgrid[-1:1:128j, -1:1:128j]
cell = np.hypot(row / 0.75, column / 0.95) < 1
lifetime = np.where(np.hypot(row - 0.1, column + 0.25) < 0.3, 3.0, 1.8 + 0.4 * column)
counts = np.random.default_rng(0).poisson(decay(t[:, None, None], 150 * cell, lifetime, 3)).astype(np.uint16)

bright = counts.sum(axis=0) > 400
batch = ff.fit_many(decay, t, counts, (100, 2, 2), axis=0, where=bright, loss="poisson")
pulls = ((batch["lifetime"] - lifetime) / batch.stderr[..., 1])[bright]
print(f"{batch.success.sum()} pixels fitted; they miss the true lifetime by {pulls.std():.2f} standard errors")

figure, axes = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
maps = {"Photons": counts.sum(axis=0), "Lifetime (ns)": batch["lifetime"], "Its error (ns)": batch.stderr[..., 1]}
for panel, (title, image) in zip(axes, maps.items(), strict=True):
    figure.colorbar(panel.imshow(image), ax=panel)
    panel.set(title=title, xticks=[], yticks=[])
figure.savefig("lifetime_image.png", dpi=120)
