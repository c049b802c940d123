"""Run the benchmarks, and write their tables and chart into the manual: ``python benchmarks/report.py``."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]
PAGE, CHART, RESULTS = ROOT / "docs/performance.md", ROOT / "docs/images/speed.png", ROOT / ".benchmarks/last.json"
PACKAGES = ["numba", "numpy", "scipy", "scikit-learn", "statsmodels", "scikit-image", "iminuit", "lmfit", "odrpack"]
SECTIONS = {
    "test_single": "One fit",
    "test_batch": "Batches",
    "test_batch_errors": "Errors of a batch",
    "test_tables": "Tables and complex data",
    "test_coupled": "Coupled points",
    "test_solvers": "Differential equations, integrals and roots",
    "test_composed": "Parts, joint fits and residual functions",
    "test_linear": "Linear fits",
    "test_robust": "Robust fits",
    "test_large": "Large data",
    "test_costs": "Starting up",
}


def duration(seconds):
    value, unit = next(
        (seconds / size, unit)
        for size, unit in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
        if seconds >= size or unit == "µs"
    )
    return f"{value:.0f} {unit}" if value >= 10 else f"{value:.2g} {unit}"


def factor(ratio):
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.2g}×"


def table(header, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows)) + "\n"


def races(records):
    """A row for each kind of work and each peer: the times of the first model, and the range of ratios over all."""
    runs = defaultdict(list)
    for record in records:
        for peer, seconds in record.get("peers", {}).items():
            runs[record["work"].split("|")[0], peer].append((record["seconds"], seconds))
    rows = []
    for (work, peer), times in runs.items():
        (ours, theirs), ratios = times[0], [theirs / ours for ours, theirs in times]
        spread = f"{factor(min(ratios))} to {factor(max(ratios))}" if len(ratios) > 1 else ""
        rows.append([work, duration(ours), peer, duration(theirs), f"**{factor(ratios[0])}**", spread])
    return table(["Work", "fastfit", "Peer", "Its time", "Ratio", "Over all models"], rows)


def spreads(records):
    """A row for each collection of problems."""
    rows = [
        [
            work,
            len(ratios),
            f"**{factor(geometric_mean(ratios))}**",
            *map(factor, (min(ratios), median(ratios), max(ratios))),
        ]
        for work, ratios in (record["spread"] for record in records)
    ]
    return table(["Against SciPy", "Fits", "Geometric mean", "Slowest", "Median", "Fastest"], rows)


def span(ratios):
    return "–".join(dict.fromkeys(factor(each(ratios))[:-1] for each in (min, max))) if ratios else ""


def grid(records):
    """A row for each kind of work: its range of ratios over the compiled models at each size, and for the others."""
    cells, ratios = [cell for record in records for cell in record["grid"]], defaultdict(list)
    apart = dict.fromkeys(("branches", "convolution", "equation"), "Involved") | {"uncompiled": "Not compiled"}
    columns = [*dict.fromkeys(f"{points:,}" for _, _, points, _ in cells), *dict.fromkeys(apart.values())]
    for work, model, points, ratio in cells:
        ratios[work, apart.get(model, f"{points:,}")].append(ratio)
    works = dict.fromkeys(work for work, column in ratios if column == columns[1])  # the size that all run at
    return table(
        ["Times as fast, at these points", *columns], [[w, *(span(ratios[w, c]) for c in columns)] for w in works]
    )


def draw(records):
    curves = defaultdict(list)
    for record in records:
        if found := re.fullmatch(r"`fit`, ([\d,]+) points\|(.*)", record.get("work", "")):
            curves[found[2]].append((int(found[1].replace(",", "")), record["seconds"], record["peers"]["SciPy"]))
    figure = Figure((9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, rows in curves.items():
        points, ours, theirs = zip(*sorted(rows), strict=True)
        (line,) = left.loglog(points, ours, "o-", markersize=3)
        left.loglog(points, theirs, "--", color=line.get_color())
        right.semilogx(points, [b / a for a, b in zip(ours, theirs, strict=True)], "o-", markersize=3, label=name)
    left.set(xlabel="points", ylabel="seconds for one fit", title="fastfit (solid) and SciPy (dashed)")
    right.set(xlabel="points", ylabel="times as fast as SciPy", ylim=(0, None), title="Ratio")
    right.legend(frameon=False)
    figure.savefig(CHART, dpi=100)


def write(results):
    sections = defaultdict(list)
    for benchmark in results["benchmarks"]:
        sections[Path(benchmark["fullname"].split("::")[0]).stem].append(benchmark["extra_info"])
    machine = results["machine_info"]
    vectors = "AVX-512" if "avx512f" in machine["cpu"]["flags"] else "no AVX-512"
    versions = ", ".join(f"{package} {version(package)}" for package in PACKAGES)
    parts = [
        f"Measured on {machine['cpu']['count']} cores of an {machine['cpu']['brand_raw']} ({vectors}), with Python "
        f"{machine['python_version']}, {versions}.\n",
        "![Time against the number of points](images/speed.png)\n",
    ]
    for module, title in SECTIONS.items():
        parts += [f"## {title}\n", races(sections[module])]
        if costs := [pair for record in sections[module] for pair in record.get("costs", {}).items()]:
            parts.append(table(["Cost", "Measured"], costs))
    parts += ["## Other people's models\n", spreads(sections["test_wide"])]
    parts += ["## Every kind of call\n", grid(sections["test_grid"])]
    for scores in (record["accuracy"] for record in sections["test_costs"] if "accuracy" in record):
        labels = ["Runs with 6 or more correct digits, of 54", "Mean correct digits, of the 11 certified"]
        labels += ["Runs with standard errors to 5 digits, of 54", "Problems solved with no start, of 27"]
        rows = zip(labels, *scores.values(), strict=True)
        parts += ["## Accuracy\n", table(["NIST's nonlinear problems, default settings", *scores], rows)]
    before, mark, _, after = re.split(
        r"(<!-- measured -->\n)(.*?)(?=<!-- end of measured -->)", PAGE.read_text("utf-8"), maxsplit=1, flags=re.S
    )
    PAGE.write_text(before + mark + "\n".join(parts) + after, "utf-8")
    draw(sections["test_single"])


if __name__ == "__main__":
    RESULTS.parent.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "pytest", "benchmarks", "-q", "--benchmark-quiet", f"--benchmark-json={RESULTS}"]
    subprocess.run(command, cwd=ROOT, check=True)
    write(json.loads(RESULTS.read_text("utf-8")))
