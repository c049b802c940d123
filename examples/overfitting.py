"""Seven noisy points of a decay: a polynomial passes through all of them, and predicts nonsense."""

import warnings

import matplotlib.pyplot as plt
import numpy as np

import fastfit as ff

x = np.arange(7.0)
y = 5 * np.exp(-0.5 * x) + np.random.default_rng(3).normal(0, 0.15, 7)

with warnings.catch_warnings(action="ignore", category=ff.FitWarning):  # it has no degrees of freedom
    polynomial = ff.fit(ff.models.polynomial(6), x, y)
exponential = ff.fit(ff.models.exponential, x, y)
for name, result in (("degree 6", polynomial), ("exponential", exponential)):
    print(f"{name}: R² = {result.r2:.4f}, and at x = 8 it predicts {result.predict(8.0):.2f}")
print(f"The truth at x = 8 is {5 * np.exp(-4):.2f}\n")

models = {"exponential": ff.models.exponential} | {f"degree {k}": ff.models.polynomial(k) for k in (1, 2, 4, 5, 6)}
comparison = ff.compare(models, x, y, folds="loo")
print(comparison)

figure, (curves, errors) = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
grid = np.linspace(-0.5, 8, 300)
curves.plot(grid, exponential.predict(grid), label="exponential")
curves.plot(grid, polynomial.predict(grid), label="degree 6")
curves.plot(x, y, "ko")
curves.set(xlabel="x", ylabel="y", ylim=(-3, 8))
curves.legend()
comparison.plot(errors)
figure.savefig("overfitting.png", dpi=150)
