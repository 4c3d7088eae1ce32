"""A report's verdicts in plain words."""

import math
import textwrap
from typing import Literal, NamedTuple

from funck_tf.data.messages import listed
from funck_tf.evaluation.report import grading
from funck_tf.evaluation.report.contents import Contents
from funck_tf.evaluation.report.estimates import Estimate, Estimates
from funck_tf.evaluation.report.wording import (
    PROBE_NAMES,
    decimal,
    percent,
    points,
    rounded_up,
)

Tone = Literal["good", "mixed", "bad", "neutral"]

SYNTHETIC = "Synthetic data: these figures say nothing about real people."
SEARCH_OUTCOMES: dict[str, tuple[Tone, str]] = {
    "met": ("good", "Training met its limits, allowing for sampling noise"),
    "unconfirmed": ("mixed", "The rows are too few to confirm the limits"),
    "not_met": ("bad", "No encoder met the limits"),
    "learnt_nothing": ("bad", "The chosen encoder learnt nothing about the target"),
}
_LEAKAGE: dict[grading.Leakage, tuple[Tone, str]] = {
    "hidden": ("good", "{} is hidden from the attackers tried"),
    "nothing_to_remove": ("neutral", "There was little sign of {} to remove"),
    "group_exposed": ("bad", "{} is hard to read on average, but not for every group"),
    "reduced": ("mixed", "{} is only partly hidden"),
    "not_removed": ("bad", "{} is not hidden"),
    "added": ("bad", "{} is easier to read than before"),
    "unclear": ("mixed", "There are too few rows to tell whether {} is hidden"),
}
_USEFULNESS: dict[grading.Usefulness, tuple[Tone, str]] = {
    "kept": ("good", "{} can still be predicted"),
    "ranks_only": ("mixed", "{} can be ranked, but accuracy isn't clearly above guessing"),
    "lost": ("bad", "Next to nothing was learnt about {}"),
    "unpredictable": ("neutral", "{} can't be predicted, even from the original columns"),
    "unclear": ("mixed", "There are too few labels to tell whether {} can be predicted"),
    "no_target": ("neutral", "Usefulness for a task wasn't measured"),
}
_PARITY: dict[grading.Parity, tuple[Tone, str]] = {
    "small": ("good", "The groups get each prediction about equally often"),
    "narrowed": ("mixed", "The gap between groups is narrower, but still there"),
    "remains": ("bad", "The gap between groups remains"),
    "widened": ("bad", "The gap between groups is wider than before"),
    "unclear": ("mixed", "There are too few rows to pin down the gap between groups"),
}


class Finding(NamedTuple):
    """`evidence` gives the figures behind `title`; `caveats` qualify it; `detail` adds to it."""

    tone: Tone
    title: str
    evidence: str
    caveats: tuple[str, ...] = ()
    detail: str = ""


def all_findings(report: Contents) -> dict[str, Finding]:
    figures = Estimates(report)
    found = {"leakage": _leakage(figures), "usefulness": _usefulness(figures)}
    if grading.usefulness(figures) != "no_target":
        found["parity"] = _parity(figures)
    found["certificate"] = _certificate(report)
    if report.search:
        found["search"] = Finding(
            *SEARCH_OUTCOMES[report.search["outcome"]], report.search["summary"]
        )
    return found


def summary(report: Contents) -> str:
    subject = report.subject
    source = f" of {report.data_name}" if report.data_name else ""
    lines = [f"Audit of the {subject.released} on {subject.rows:,} rows{source}."]
    lines += [SYNTHETIC] if report.is_synthetic else []
    for finding in all_findings(report).values():
        lines.append(" ".join([f"- {finding.title}.", finding.evidence, *finding.caveats]))
    lines += [f"Note: {note}" for note in report.notes]
    return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)


def _leakage(figures: Estimates) -> Finding:
    verdict = grading.leakage(figures)
    tone, title = _LEAKAGE[verdict]
    title = title.format(listed(figures.report.subject.sensitive))
    now, raw = figures.attacker(), figures.attacker(of="raw")
    if math.isnan(now.value):
        return Finding(tone, title, "An attacker needs two groups with two rows each.")
    evidence = (
        f"The strongest attacker ({PROBE_NAMES[now.probe]}) scores an AUC of {_auc(now)}, against "
        f"{decimal(raw.value)} on the original columns; 0.50 is a coin toss."
    )
    caveats = []
    exposed = grading.exposed_groups(figures)
    if exposed and len(figures.group_sizes()) > 2:
        name = max(exposed, key=lambda group: exposed[group].value)
        caveats.append(f"The easiest group to pick out is {listed([name])}: {_auc(exposed[name])}.")
    if verdict != "unclear" and (untested := grading.untested_groups(figures)):
        caveats.append(f"There are too few rows to tell for {listed(untested)}.")
    if verdict == "hidden" and figures.linear("discrimination").low > grading.SMALL_GAP:
        caveats.append("A trace remains, since predictions still differ between the groups.")
    tone = "mixed" if caveats and tone == "good" else tone
    mean, draw = figures.attacker(of="mean"), figures.attacker(of="draw")
    if mean.low > draw.value and mean.value > grading.HIDDEN_AUC:
        caveats.append(
            f"The mean leaks more than a draw ({decimal(mean.value)} against "
            f"{decimal(draw.value)}), so release one draw a record."
        )
    balanced = figures.largest("sensitive", "balanced_accuracy")
    chance = figures.linear("balanced_accuracy", task="sensitive", of="majority")
    detail = (
        f"With the groups weighted equally, the best attacker names the right one "
        f"{percent(balanced.value, 0)} of the time, and guessing {percent(chance.value, 0)}."
    )
    return Finding(tone, title, evidence, tuple(caveats), detail)


def _usefulness(figures: Estimates) -> Finding:
    verdict, target = grading.usefulness(figures), figures.report.subject.target
    tone, title = _USEFULNESS[verdict]
    kept = max(figures.linear("r2", task="features").value, 0)
    fidelity = f"A linear model rebuilds {percent(kept, 0)} of the variation in the columns."
    if verdict == "no_target":
        return Finding(tone, title, f"There is no target to predict. {fidelity}")
    now, raw, guess = (figures.linear("accuracy", of=of) for of in (None, "raw", "majority"))
    evidence = (
        f"A linear model is right {percent(now.value)} of the time, against {percent(raw.value)} "
        f"on the original columns and {percent(guess.value)} for always guessing the commonest "
        "class."
    )
    caveats = []
    best = figures.largest("target", "accuracy")
    if best.low > now.value and verdict == "kept":
        caveats.append(f"{_named(best)} does better: {percent(best.value)}.")
    if verdict == "kept" and best.value - guess.value < (raw.value - guess.value) / 2:
        caveats.append("More than half of the lead over guessing is gone.")
        tone = "mixed"
    ranking = (
        f"Its AUC, which stays telling when one class is rare, is {_auc(figures.linear('auc'))}, "
        f"against {decimal(figures.linear('auc', of='raw').value)}."
    )
    title = title.format(listed([target or ""]))
    return Finding(tone, title, evidence, tuple(caveats), f"{ranking} {fidelity}")


def _parity(figures: Estimates) -> Finding:
    verdict, subject = grading.parity(figures), figures.report.subject
    tone, title = _PARITY[verdict]
    now, raw = figures.linear("discrimination"), figures.linear("discrimination", of="raw")
    outcome = listed([subject.positive or ""]) if len(subject.classes) == 2 else "any one class"
    evidence = (
        f"How often the linear model predicts {outcome} differs between groups by up to "
        f"{points(now.value)} ({decimal(100 * now.low, 1)} to {decimal(100 * now.high, 1)}), "
        f"against {points(raw.value)} on the original columns."
    )
    caveats = []
    if verdict == "small" and grading.usefulness(figures) != "kept":
        caveats.append("That proves little: giving everyone the same answer has no gap either.")
    sizes = figures.group_sizes()
    if small := [name for name in sizes if sizes[name] < grading.SMALL_GROUP_ROWS]:
        caveats.append(f"With so few rows in {listed(small)}, chance alone can make a wide gap.")
    widest = figures.largest("target", "discrimination")
    if widest.low > now.value and widest.value > grading.SMALL_GAP:
        caveats.append(f"{_named(widest)} has a wider gap: {points(widest.value)}.")
    odds, raw_odds = (figures.linear("equalized_odds", of=of) for of in (None, "raw"))
    detail = (
        f"Among rows with the same true class, the gap (equalised odds) is {points(odds.value)}, "
        f"against {points(raw_odds.value)}."
    )
    tone = "mixed" if caveats and tone == "good" else tone
    return Finding(tone, title, evidence, tuple(caveats), detail)


def _certificate(report: Contents) -> Finding:
    bounds, subject = report.certificate, report.subject
    if bounds is None:
        reason = "It needs a code, or a draw from an encoder whose noise is known."
        if not subject.held_out:
            reason = (
                "Training or model selection saw these rows, which may also flatter the figures."
            )
        return Finding("neutral", "There is no certificate", reason)
    pair = listed([subject.groups[code] for code in bounds.worst_pair])
    detail = (
        f"The bound is the measured distance between {pair} ({points(bounds.distance)}) plus a "
        f"margin for the number of rows ({points(bounds.margin)})."
    )
    gap = rounded_up(bounds.parity_gap_bound)
    if bounds.margin > bounds.distance:
        cause = "More rows from the smallest groups would tighten it."
    else:
        cause = "Either the groups differ, or z holds too much detail to show that they don't."
    if gap >= 0.99:
        return Finding("neutral", "The certificate guarantees nothing", cause, (), detail)
    evidence = (
        f"With {percent(bounds.confidence, 0)} confidence, no model that sees only "
        f"{subject.covered} has a parity gap above {points(gap)}, and no attacker a balanced "
        "accuracy above "
        f"{percent(rounded_up(bounds.attacker_balanced_accuracy_bound))}."
    )
    unseen = "This holds only if neither training nor model selection saw these rows."
    if bounds.equalized_odds_bound is not None and bounds.equalized_odds_bound < 0.99:
        detail += (
            f" For equalised odds the bound is {points(rounded_up(bounds.equalized_odds_bound))}."
        )
    if gap > grading.USEFUL_BOUND:
        return Finding("mixed", "The certificate is weak", evidence, (cause, unseen), detail)
    return Finding("good", "The certificate limits every model", evidence, (unseen,), detail)


def _named(estimate: Estimate) -> str:
    return "Boosting" if estimate.probe == "boosted" else f"A {PROBE_NAMES[estimate.probe]}"


def _auc(estimate: Estimate) -> str:
    return f"{decimal(estimate.value)} ({decimal(estimate.low)} to {decimal(estimate.high)})"
