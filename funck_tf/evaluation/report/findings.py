"""A report's verdicts in plain words."""

import math
import textwrap
from collections.abc import Callable

from funck_tf.data.messages import listed
from funck_tf.evaluation.report import burden, grading
from funck_tf.evaluation.report.contents import Contents
from funck_tf.evaluation.report.estimates import Estimate, Estimates
from funck_tf.evaluation.report.guarantee import guarantee
from funck_tf.evaluation.report.wording import (
    PROBE_NAMES,
    Finding,
    Tone,
    decimal,
    percent,
    points,
    rounded_up,
)

SYNTHETIC = "Synthetic data: these figures say nothing about real people."
SEARCH_OUTCOMES: dict[str, tuple[Tone, str]] = {
    "met": ("good", "The limits are met"),
    "unconfirmed": ("mixed", "The limits are not confirmed"),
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


def all_findings(report: Contents) -> dict[str, Finding]:
    """In the order of reading: the verdict, what it cost and who pays come first."""
    figures, search = Estimates(report), report.search
    has_target = grading.usefulness(figures) != "no_target"
    found = {
        "search": Finding(*SEARCH_OUTCOMES[search["outcome"]], search["summary"])
        if search
        else None,
        "leakage": _leakage(figures),
        "usefulness": _usefulness(figures),
        "notion": _notion(figures) if report.subject.notion else None,
        "parity": _parity(figures) if has_target else None,
        "errors": burden.errors(figures) if has_target else None,
        "segments": burden.segments(figures),
        "certificate": guarantee(report),
    }
    return {topic: finding for topic, finding in found.items() if finding}


def summary(report: Contents) -> str:
    subject = report.subject
    source = f" of {report.data_name}" if report.data_name else ""
    lines = [f"Audit of the {subject.released} on {subject.rows:,} rows{source}."]
    lines += [SYNTHETIC] if report.is_synthetic else []
    for finding in all_findings(report).values():
        lines.append(" ".join([f"- {finding.title}.", finding.evidence, *finding.caveats]))
    lines += [f"Note: {note}" for note in report.notes]
    return "\n".join(
        textwrap.fill(line, 100, subsequent_indent="  ", break_on_hyphens=False) for line in lines
    )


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
    if verdict == "hidden" and grading.lacks_training_rows(figures):
        caveats.append(
            "The attackers had only these rows. With the training rows (--training-data) they may "
            "find more."
        )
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
    if (raw_best := figures.largest("target", "accuracy", of="raw")).low > max(
        raw.value, best.value
    ):
        caveats.append(
            f"{_named(raw_best)} gets {percent(raw_best.value)} from the original columns, so the "
            "full cost is higher."
        )
    if flips := figures.report.flip_rate:
        caveats.append(
            f"The noise changes {percent(flips)} of decisions from one call to the next."
        )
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
        f"against {points(raw.value)} on the original columns.{_beside_the_gap(figures)}"
    )
    caveats = []
    if grading.hides_behind_its_cut_off(figures):
        cut, share = (figures.linear(f"worst_threshold_{name}") for name in ("gap", "share"))
        caveats.append(
            f"That depends on the cut-off: taking the top {percent(share.value, 0)} by the same "
            f"score gives a gap of {points(cut.value)}."
        )
    if verdict == "small" and grading.usefulness(figures) != "kept":
        caveats.append("That proves little: giving everyone the same answer has no gap either.")
    sizes = figures.group_sizes()
    if small := [name for name in sizes if sizes[name] < grading.SMALL_GROUP_ROWS]:
        caveats.append(f"With so few rows in {listed(small)}, chance alone can make a wide gap.")
    widest = figures.largest("target", "discrimination")
    if widest.low > now.value and widest.value > grading.SMALL_GAP:
        caveats.append(f"{_named(widest)} has a wider gap: {points(widest.value)}.")
    worst, raw_worst = (figures.linear("worst_threshold_gap", of=of).value for of in (None, "raw"))
    detail = f"At the worst cut-off, the gap is {points(worst)} (was {points(raw_worst)})."
    detail = "" if math.isnan(worst) else detail
    tone = "mixed" if caveats and tone == "good" else tone
    return Finding(tone, title, evidence, tuple(caveats), detail)


def _notion(figures: Estimates) -> Finding:
    """The other findings on gaps then show what this one costs."""
    tone, title = _PARITY[grading.parity(figures, "notion_gap")]
    now, raw = figures.linear("notion_gap"), figures.linear("notion_gap", of="raw")
    evidence = (
        f"The model was asked to make groups match {figures.report.subject.notion}. There the "
        f"widest gap is {points(now.value)} ({decimal(100 * now.low, 1)} to "
        f"{decimal(100 * now.high, 1)}), against {points(raw.value)} on the original columns."
    )
    if (certificate := figures.report.certificate) and certificate.notion_bound is not None:
        evidence += f" The certified bound there is {points(rounded_up(certificate.notion_bound))}."
    return Finding(tone, f"Where asked: {title[0].lower()}{title[1:]}", evidence)


def _beside_the_gap(figures: Estimates) -> str:
    """What equal rates do to the errors. An old report has only the wider of the two gaps."""

    def both(metric: str, write: Callable[[float], str] = points) -> str:
        now, raw = (write(figures.linear(metric, of=of).value) for of in (None, "raw"))
        return f"{now} (was {raw})"

    if math.isnan(ratio := figures.linear("selection_ratio").value):
        return f" Among rows of one true class, the gap is {both('equalized_odds')}."
    rule = ", below the four-fifths rule" if ratio < grading.FOUR_FIFTHS else ""
    return (
        f" The lowest rate over the highest is {both('selection_ratio', decimal)}{rule}. True "
        f"positive rates differ by {both('tpr_gap')}, and false ones by {both('fpr_gap')}."
    )


def _named(estimate: Estimate) -> str:
    return "Boosting" if estimate.probe == "boosted" else f"A {PROBE_NAMES[estimate.probe]}"


def _auc(estimate: Estimate) -> str:
    return f"{decimal(estimate.value)} ({decimal(estimate.low)} to {decimal(estimate.high)})"
