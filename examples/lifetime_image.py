"""A fluorescence lifetime image: each pixel counts the photons of one decay, blurred by the instrument's response."""

import matplotlib.pyplot as plt
import numpy as np

import fastfit as ff

random = np.random.default_rng(0)
t = np.linspace(0, 12, 128)  # ns

# The response is measured by timing scattered laser light. These arrivals stand in for that measurement.
arrivals = random.normal(0.8, 0.12, 200_000) + random.exponential(0.15, 200_000)
response = np.histogram(arrivals, t[:33])[0] / len(arrivals)


def decay(t, amplitude, lifetime, background):
    return np.convolve(amplitude * np.exp(-t / lifetime), response)[: len(t)] + background


row, column = np.mgrid[-1:1:128j, -1:1:128j]
cell = np.hypot(row / 0.75, column / 0.95) < 1
lifetime = np.where(np.hypot(row - 0.1, column + 0.25) < 0.3, 3.0, 1.8 + 0.4 * column)
means = [decay(t, 100 * inside, value, 1.5) for inside, value in zip(cell.flat, lifetime.flat, strict=True)]
counts = random.poisson(means).astype(np.uint16).reshape(*cell.shape, len(t))

bright = counts.sum(axis=-1) > 400
batch = ff.fit_many(decay, t, counts, (80, 2, 2), where=bright, loss="poisson")
pulls = ((batch["lifetime"] - lifetime) / batch.stderr[..., 1])[bright]
print(f"{batch.success.sum()} pixels fitted; they miss the true lifetime by {pulls.std():.2f} standard errors")

figure, axes = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
maps = {"Photons": counts.sum(axis=-1), "Lifetime (ns)": batch["lifetime"], "Its error (ns)": batch.stderr[..., 1]}
for panel, (title, image) in zip(axes, maps.items(), strict=True):
    figure.colorbar(panel.imshow(image), ax=panel)
    panel.set(title=title, xticks=[], yticks=[])
figure.savefig("lifetime_image.png", dpi=120)
