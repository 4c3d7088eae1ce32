"""The README's picture: each representation's accuracy against what it gives away."""

import pandas as pd
from matplotlib.figure import Figure

from funck_tf.evaluation.report.drawing import BASELINE, BESIDE, RELEASED

TITLES = {"adult": "Adult", "dutch": "Dutch", "credit": "Credit", "compas": "COMPAS"}
STYLES = {
    "funck": (RELEASED, "o", 110),
    "funck, faithful": (RELEASED, "D", 55),
    "Raw features": ("#1d2733", "s", 45),
    "LEACE": (BESIDE, "^", 65),
    "CorrelationRemover (needs s)": (BESIDE, "v", 65),
    "Prototype learner": (BESIDE, "P", 65),
}


def draw(means: pd.DataFrame) -> Figure:
    tables = {name: own.set_index("method") for name, own in means.groupby("data", sort=False)}
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    panels = figure.subplots(1, len(tables), squeeze=False)[0]
    for axes, (name, table) in zip(panels, tables.items(), strict=True):
        for method, (colour, marker, size) in STYLES.items():
            if method in table.index:
                place = table.loc[method, ["attacker", "accuracy"]]
                axes.scatter(*place, size, colour, marker=marker, edgecolor="white", label=method)
        guess = table.loc["Majority class", "accuracy"]
        axes.axhline(guess, color=BASELINE, linestyle=":", label="Majority class")
        axes.set(title=TITLES[name], xlim=(0.47, 1.04))
        axes.margins(y=0.12)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
    panels[0].set_ylabel("Accuracy on the task")
    figure.supxlabel("The strongest attacker's AUC for s (0.5 is chance)", fontsize=10)
    handles = panels[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=7, frameon=False, fontsize=8.5)
    return figure
