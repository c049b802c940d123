"""A screen of 300 compounds from one tidy table: a dose-response curve for each, with one slope for all."""

import numpy as np
import pandas as pd

import fastfit as ff

# A simulated table, in no order, from which a tenth of the wells are lost.
random, names = np.random.default_rng(0), [f"CPD-{number:03}" for number in range(300)]
wells = pd.DataFrame({"compound": names, "potency": random.lognormal(0, 1, 300)})
wells = wells.merge(pd.DataFrame({"dose": np.geomspace(0.003, 300, 11).repeat(3)}), how="cross")
wells = wells.sample(frac=0.9, random_state=0)
wells["response"] = random.normal(ff.models.hill(wells.dose, 0, 100, wells.potency, 1.2), 4)

screen = ff.fit_many(ff.models.hill, "dose", "response", data=wells, by="compound", shared=["n"])
print(screen)
print(screen.to_frame().nsmallest(5, "ec50")[["ec50", "ec50_stderr", "top"]])
screen[0].plot(xlabel="dose", ylabel="response").savefig("compound_screen.png")
