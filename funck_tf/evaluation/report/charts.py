"""Which of a report's figures go in which chart."""

from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from funck_tf.data.messages import listed
from funck_tf.evaluation.report import drawing
from funck_tf.evaluation.report.estimates import Estimate, Estimates
from funck_tf.evaluation.report.wording import REPRESENTATIONS, decimal, percent
from funck_tf.options import CHANCE_AUC

MOST_BARS = 10

_auc_chart = partial(
    drawing.interval_chart, write=decimal, reference=(CHANCE_AUC, "Coin toss"), span=(1.0,)
)


def report_charts(figures: Estimates) -> dict[str, Figure]:
    report = figures.report
    charts = {"leakage": _leakage(figures), "proxies": _proxies(figures)}
    if report.subject.target is not None:
        charts |= {"usefulness": _accuracy(figures), "parity": _positive_rates(figures)}
    if report.search and report.search["candidates"]:
        charts["search"] = drawing.frontier_chart(report.search)
    return charts


def _leakage(figures: Estimates) -> Figure:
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


def _accuracy(figures: Estimates) -> Figure:
    return drawing.interval_chart(
        ["Accuracy"],
        _series(figures, lambda of: [figures.linear("accuracy", of=of)]),
        axis_label="How often a linear model is right (higher is better)",
        write=percent,
        reference=(figures.linear("accuracy", of="majority").value, REPRESENTATIONS["majority"]),
    )


def _positive_rates(figures: Estimates) -> Figure:
    groups = _highest(figures.group_rates("positive_rate"))
    if len(groups) > MOST_BARS:
        groups = groups[: MOST_BARS // 2] + groups[-MOST_BARS // 2 :]

    def estimates(of: str) -> list[Estimate]:
        rates = figures.group_rates("positive_rate", of=of)
        return [rates[name] for name in groups]

    positive = listed([figures.report.subject.positive or ""])
    return drawing.interval_chart(
        groups,
        _series(figures, estimates),
        axis_label=f"Share of the group predicted {positive}",
        write=percent,
        span=(0.0,),
    )


def _proxies(figures: Estimates) -> Figure:
    top = figures.report.proxies.head(MOST_BARS)
    estimates = [Estimate(*row) for row in top[["auc", "low", "high"]].to_numpy()]
    return _auc_chart(
        top["column"].tolist(),
        [drawing.Series("Original column", drawing.BASELINE, estimates)],
        axis_label="AUC for the group from that column alone",
    )


def _series(figures: Estimates, estimates: Callable[[str], list[Estimate]]) -> list[drawing.Series]:
    colours = {"raw": drawing.BASELINE, figures.released: drawing.RELEASED}
    return [
        drawing.Series(REPRESENTATIONS[name], colours.get(name, drawing.BESIDE), estimates(name))
        for name in figures.representations
    ]


def _highest(by_group: dict[str, Estimate]) -> list[str]:
    """The groups from the highest figure down, with the unmeasured last."""
    return sorted(by_group, key=lambda name: -max(0, by_group[name].value))
