"""Which of a report's figures go in which chart."""

from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from funck_tf.evaluation import plots
from funck_tf.evaluation.figures import Estimate, Figures
from funck_tf.evaluation.verdicts import CHANCE_AUC
from funck_tf.evaluation.wording import REPRESENTATIONS, decimal, listed, percent

MOST_BARS = 10

_auc_chart = partial(
    plots.interval_chart, write=decimal, reference=(CHANCE_AUC, "Coin toss"), span=(1.0,)
)


def report_charts(figures: Figures) -> dict[str, Figure]:
    report = figures.report
    charts = {"leakage": _leakage(figures), "proxies": _proxies(figures)}
    if report.subject.target is not None:
        charts |= {"usefulness": _accuracy(figures), "parity": _positive_rates(figures)}
    if report.search and report.search["candidates"]:
        charts["search"] = plots.frontier_chart(report.search)
    return charts


def _leakage(figures: Figures) -> Figure:
    attackers = figures.group_attackers()
    # With two groups, picking out one is picking out the other.
    groups = _highest(attackers)[:MOST_BARS] if len(attackers) > 2 else []

    def estimates(of: str) -> list[Estimate]:
        by_group = figures.group_attackers(of=of)
        return [figures.attacker(of=of), *(by_group[name] for name in groups)]

    return _auc_chart(
        ["All groups", *groups],
        _series(figures, estimates),
        axis_label="The strongest attacker's AUC (lower is better hidden)",
    )


def _accuracy(figures: Figures) -> Figure:
    return plots.interval_chart(
        ["Accuracy"],
        _series(figures, lambda of: [figures.linear("accuracy", of=of)]),
        axis_label="How often a linear model is right (higher is better)",
        write=percent,
        reference=(figures.linear("accuracy", of="majority").value, REPRESENTATIONS["majority"]),
    )


def _positive_rates(figures: Figures) -> Figure:
    groups = _highest(figures.group_rates("positive_rate"))
    if len(groups) > MOST_BARS:
        groups = groups[: MOST_BARS // 2] + groups[-MOST_BARS // 2 :]

    def estimates(of: str) -> list[Estimate]:
        rates = figures.group_rates("positive_rate", of=of)
        return [rates[name] for name in groups]

    positive = listed([figures.report.subject.positive or ""])
    return plots.interval_chart(
        groups,
        _series(figures, estimates),
        axis_label=f"Share of the group predicted {positive}",
        write=percent,
        span=(0.0,),
    )


def _proxies(figures: Figures) -> Figure:
    top = figures.report.proxies.head(MOST_BARS)
    estimates = [Estimate(*row) for row in top[["auc", "low", "high"]].to_numpy()]
    return _auc_chart(
        top["column"].tolist(),
        [plots.Series("Original column", plots.BASELINE, estimates)],
        axis_label="AUC for the group from that column alone",
    )


def _series(figures: Figures, estimates: Callable[[str], list[Estimate]]) -> list[plots.Series]:
    colours = {"raw": plots.BASELINE, figures.released: plots.RELEASED}
    return [
        plots.Series(REPRESENTATIONS[name], colours.get(name, plots.BESIDE), estimates(name))
        for name in figures.representations
    ]


def _highest(by_group: dict[str, Estimate]) -> list[str]:
    """The groups from the highest figure down, with the unmeasured last."""
    return sorted(by_group, key=lambda name: -max(0, by_group[name].value))
