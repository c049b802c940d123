"""Single molecules on 7 × 7 pixels: with few photons, the Poisson likelihood places them better than least squares."""

import numpy as np

import fastfit as ff


def spot(xy, photons, x0, y0, background):
    x, y = xy
    return photons / (2 * np.pi) * np.exp(-0.5 * ((x - x0) ** 2 + (y - y0) ** 2)) + background


rng = np.random.default_rng(0)
pixels = tuple(np.mgrid[-3:4, -3:4])
x0, y0 = rng.uniform(-0.5, 0.5, (2, 20_000))
counts = rng.poisson(spot(pixels, 300, x0[:, None, None], y0[:, None, None], 2))

for loss in ("squared", "poisson"):
    batch = ff.fit_many(spot, pixels, counts, (250, 0, 0, 2), axis=(-2, -1), loss=loss)
    print(f"{loss:8} scatter of x0: {np.std(batch['x0'] - x0):.4f} pixels")

# Counts that equal their means give the inverse Fisher information at the truth.
ideal = ff.fit(spot, pixels, spot(pixels, 300, 0.25, 0.25, 2), (250, 0, 0, 2), loss="poisson")
print(f"Cramér-Rao bound:       {ideal.stderr[1]:.4f} pixels")
