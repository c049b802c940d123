"""Least squares, Huber, least absolute deviations and RANSAC on the same contaminated data."""

import matplotlib.pyplot as plt
import numpy as np

import fastfit as ff

rng = np.random.default_rng(1)
x = np.linspace(0, 10, 150)
y = ff.models.decay(x, 5, 0.5, 1) + rng.normal(0, 0.1, x.size)
y += (rng.random(x.size) < 0.4) * rng.uniform(0.5, 5, x.size)  # 40% of the points read too high

fits = {
    "least squares": ff.fit(ff.models.decay, x, y),
    "Huber": ff.fit(ff.models.decay, x, y, loss="huber"),
    "least absolute deviations": ff.fit(ff.models.decay, x, y, loss="absolute"),
    "RANSAC": ff.ransac(ff.models.decay, x, y),
}

figure, axes = plt.subplots(layout="constrained")
inliers = fits["RANSAC"].inliers
axes.plot(x[inliers], y[inliers], ".", color="0.3", label="RANSAC's inliers")
axes.plot(x[~inliers], y[~inliers], "x", color="0.7", label="outliers")
print(f"{'true':26} a = 5.00, b = 0.50, c = 1.00")
for label, result in fits.items():
    print(f"{label:26}", ", ".join(f"{name} = {result[name]:.2f}" for name in result.names))
    axes.plot(x, result.predict(x), label=label)
axes.set(xlabel="x", ylabel="y")
axes.legend()
figure.savefig("outliers.png")
