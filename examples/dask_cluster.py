"""One fit, and then many, of data that live on the workers of a Dask cluster."""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fastfit as ff


def peak(x, height, center, width, offset):
    return height * np.exp(-0.5 * ((x - center) / width) ** 2) + offset


if __name__ == "__main__":
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster, Client(cluster):
        rng = da.random.default_rng(0)
        x = da.linspace(-5, 5, 4_000_000, chunks=1_000_000).persist()
        y = (peak(x, 3, 0, 1, 1) + rng.normal(0, 0.1, x.shape, chunks=x.chunks)).persist()
        result = ff.fit(peak, x, y)
        for name, value, error in zip(result.names, result.params, result.stderr, strict=True):
            print(f"{name:6} = {value:8.5f} ± {error:.5f}")

        channels = np.linspace(-5, 5, 64)
        spectra = peak(channels, 3, 0, 1, 1) + rng.normal(0, 0.1, (6000, 64), chunks=(1500, 64))
        widths = ff.fit_many(peak, channels, spectra, (2.5, 0.3, 1.3, 0.8))["width"]
        print(f"mean width of {len(widths)} spectra: {widths.mean().compute():.4f}")
