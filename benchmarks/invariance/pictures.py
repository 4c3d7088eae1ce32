"""Each method's accuracy against what it gives away."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.invariance.cases import CASES
from funck_tf.evaluation.report.drawing import BASELINE, BESIDE, RELEASED

_GREEN, _PLUM, _INK = "#3a9a72", "#9a5fa8", "#1d2733"
STYLES = {
    "Codebook": (RELEASED, "o"),
    "Search": (_GREEN, "D"),
    "Search, faithful": (_GREEN, "d"),
    "OxonFair": (BESIDE, "^"),
    "ExponentiatedGradient": (_PLUM, "v"),
    "ThresholdOptimizer (needs s)": (_INK, "*"),
    "LEACE": (BESIDE, "<"),
    "CorrelationRemover (needs s)": (_PLUM, ">"),
    "Prototype learner": (BASELINE, "P"),
    "Raw features": (_INK, "s"),
}
_ON_FRONTIERS = ("Codebook", "Search", "OxonFair", "ExponentiatedGradient")


def frontiers(means: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    shown = [*_ON_FRONTIERS, "ThresholdOptimizer (needs s)", "Raw features"]
    _draw(figure, means, shown, {"gap": "Parity gap", "bound": "Certified bound on any gap"})
    return figure


def leakage(means: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    _draw(figure, means[means["limit"].isna()], list(STYLES), {"attacker": "Attacker's AUC"})
    return figure


def _draw(figure: Figure, means: pd.DataFrame, methods: list[str], leaks: dict[str, str]) -> None:
    for axes, table, leak in _panels(figure, means, leaks):
        for depth, method in enumerate(methods):
            own = table[table["method"] == method].dropna(subset=leak).sort_values(leak)
            if len(own):
                colour, marker = STYLES[method]
                style = {"color": colour, "marker": marker, "zorder": 20 - depth, "label": method}
                axes.plot(own[leak], own["accuracy"], linewidth=1.3 * (len(own) > 1), **style)
        guess = table.loc[table["method"] == "Majority class", "accuracy"].item()
        axes.axhline(guess, color=BASELINE, linestyle=":", label="Majority class")
        axes.set_xlim(left=0.47 if leak == "attacker" else 0)
    handles, names = figure.axes[0].get_legend_handles_labels()
    columns = len(names) if len(names) < 8 else 5
    figure.legend(
        handles, names, loc="outside upper center", ncols=columns, frameon=False, fontsize=8.5
    )


def _panels(
    figure: Figure, means: pd.DataFrame, leaks: dict[str, str]
) -> Iterator[tuple[Axes, pd.DataFrame, str]]:
    names = [name for name in means["data"].unique() if CASES[name].has_peers]
    grid = figure.subplots(len(leaks), len(names), sharey="col", squeeze=False)
    for axes, name in zip(grid[0], names, strict=True):
        axes.set_title(CASES[name].title)
    for row, (leak, label) in zip(grid, leaks.items(), strict=True):
        row[0].set_ylabel("Accuracy")
        for axes, name in zip(row, names, strict=True):
            axes.set_xlabel(label, fontsize=9)
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=8.5)
            yield axes, means[means["data"] == name], leak
