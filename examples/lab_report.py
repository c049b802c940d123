"""A lab report on a weighted fit, from the data to the figure: a damped pendulum."""

import numpy as np

import fastfit as ff


def swing(t, amplitude, tau, period):
    return amplitude * np.exp(-t / tau) * np.cos(2 * np.pi * t / period)


# Simulated readings. The angle is harder to read while it is large.
t = np.linspace(0, 6, 46)
truth = swing(t, 12.0, 3.5, 2.0)
sigma = 0.6 + 0.05 * abs(truth)
angle = truth + sigma * np.random.default_rng(1).normal(size=t.size)

result = ff.fit(swing, t, angle, sigma=sigma)
print(result, end="\n\n")

# A decay time has a skewed error, so quote its profile limits.
lower, upper = result.interval(method="profile")[1] - result["tau"]
print(f"tau = {result['tau']:.2f} {upper:+.2f} {lower:+.2f} s")

quality, error = result.derived(lambda tau, period: np.pi * tau / period)
print(f"Q = {quality:.2f} ± {error:.2f}")

result.plot(xlabel="time (s)", ylabel="angle (degrees)").savefig("fit.png", dpi=110)

figure = result.contour("amplitude", "tau").plot()
result.contour("amplitude", "tau", level=0.95).plot(ax=figure.axes[0]).savefig("contour.png", dpi=110)
