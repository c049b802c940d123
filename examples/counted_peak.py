"""A faint line in a counted spectrum. A blank run has measured the background, and a calibration the width."""

import numpy as np

import fastfit as ff

model = ff.Model(ff.models.gaussian_peak, "line") + ff.Model(lambda x, rate: rate, "background")
channel = np.arange(40.0)
counts = np.random.default_rng(1).poisson(model(channel, 45, 22, 6, 3))

result = ff.fit(model, channel, counts, loss="poisson", priors={"background_rate": (3.1, 0.2), "line_fwhm": (6, 0.5)})
print(result)
print("95% profile interval of the line's counts:", result.interval(0.95, "profile")[0].round(1))
result.plot(xlabel="channel", ylabel="counts").savefig("counted_peak.png")
