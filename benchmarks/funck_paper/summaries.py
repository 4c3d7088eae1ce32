"""The tables and plots by which the paper's claims are judged. Figures are means over folds."""

from pathlib import Path

import pandas as pd

import funck_tf as funck
from benchmarks.common import print_table
from benchmarks.funck_paper import experiments
from funck_tf.training.sweeps.plots import plot

FIGURES = ["accuracy", "gap", "leakage", "fidelity"]
# Members count as equally accurate within this distance of CFB's best.
LIKE_ACCURACY = 0.01
FOREST_MEMBERS = (
    "(method == 'CPFSI' and alpha in (1, 64) and beta == 64) or (method == 'CPF' and alpha == 1)"
    " or (method == 'CFB' and beta == 64) or (method == 'IBSI' and alpha == 0.5 and beta == 64)"
)


def collect(runs: Path, experiment: str, name: str, kinds: list[str]) -> tuple[pd.DataFrame, ...]:
    """All folds' members and the mean baselines. Draws the plots beside the sweeps."""
    folders = [
        runs / experiment / f"{name}-{seed}" for seed in range(experiments.SEEDS[experiment])
    ]
    results = [funck.SweepResult.load(folder) for folder in folders]
    table = pd.concat([result.table for result in results])
    baselines = pd.concat([result.baselines for result in results]).groupby(level=0).mean()
    for kind in kinds:
        figure = plot(kind, table.reset_index(), baselines)
        figure.savefig(runs / experiment / f"{name}-{kind}.png", dpi=80)
    print(f"{name}: {len(table)} models, {table['diverged'].sum()} diverged")
    return table, baselines


def grid(runs: Path) -> None:
    whole, alike, interventions = [], [], []
    for name in experiments.DATA_SETS["grid"]:
        kinds = ["fairness", "privacy", "error_gap", "interventions"]
        table, baselines = collect(runs, "grid", name, kinds)
        members = table.groupby(["member", "method"])[FIGURES].mean().reset_index()
        means = pd.concat(
            [members.groupby("method", sort=False)[FIGURES].mean(), baselines[FIGURES]]
        )
        whole += [{"Data": name, "Method": method, **row} for method, row in means.iterrows()]

        level = members.loc[members["method"] == "CFB", "accuracy"].max() - LIKE_ACCURACY
        for method, rows in members[members["accuracy"] >= level].groupby("method", sort=False):
            row = {"Data": name, "Method": method, "Settings": len(rows)}
            alike.append({**row, **rows[FIGURES].mean()})

        sighted = table[table["method"].isin(["CPFSI", "CFB"])]
        lower = (sighted["half_gap"] < sighted["observed_gap"]).mean()
        pairs = {
            s: f"{sighted[f'{s}_accuracy'].mean():.3f} / {sighted[f'{s}_gap'].mean():.3f}"
            for s in ("observed", "half", "flip")
        }
        interventions.append({"Data": name, **pairs, "Half lowers the gap in": f"{lower:.0%}"})
    print_table("Means over each method's whole grid", whole)
    print_table(f"Settings within {LIKE_ACCURACY} of CFB's best accuracy, or above", alike)
    print_table("CPFSI's and CFB's own predictors: accuracy / gap", interventions)


def labels(runs: Path) -> None:
    rows = []
    for name in experiments.DATA_SETS["labels"]:
        table, baselines = collect(runs, "labels", name, ["labels"])
        budget = table["labels_per_class"].map("{:g}".format).replace("nan", "all")
        table = table.assign(budget=budget.where(table["method"] != "CPF", "none"))
        for method, members in table.groupby("method", sort=False):
            means = members.groupby("budget", sort=False)[FIGURES].mean()
            rows.append({"Data": name, "Method": method, **means.apply(_triple, axis=1)})
        rows += [
            {"Data": name, "Method": n, "all": _triple(row)} for n, row in baselines.iterrows()
        ]
    print_table("Accuracy / gap / leakage, by labels a class", rows)


def latent(runs: Path) -> None:
    rows = []
    for name in experiments.DATA_SETS["latent"]:
        table, baselines = collect(runs, "latent", name, ["latent_size"])
        columns = [*FIGURES, "leakage_of_mean"]
        means = pd.concat([table.groupby("latent_dim")[columns].mean(), baselines[FIGURES]])
        rows += [{"Data": name, "Latent size": size, **row} for size, row in means.iterrows()]
    print_table("CPFSI, means over its settings", rows)


def forest(runs: Path) -> None:
    rows = []
    for name in experiments.DATA_SETS["grid"]:
        result = funck.SweepResult.load(runs / "grid" / f"{name}-0")
        chosen = result.table.query(FOREST_MEMBERS)
        test = experiments.split(name, 0)[1][2]
        found = result.audit(test, members=chosen.index, probes=["forest"])
        names = chosen["method"].where(
            chosen["method"] != "CPFSI", chosen["alpha"].map("CPFSI, alpha {:g}".format)
        )
        for member, row in found.iterrows():
            figures = row[["forest_y_accuracy", "forest_y_discrimination", "forest_s_auc"]]
            rows.append(
                {"Method": names.get(member, member), "Data": name, "cell": _triple(figures)}
            )
    wide = pd.DataFrame(rows).pivot_table("cell", "Method", "Data", aggfunc="first", sort=False)
    print_table(
        "Forest probes on fold 0: accuracy / gap / leakage", wide.reset_index().to_dict("records")
    )


def _triple(figures: pd.Series) -> str:
    return " / ".join(f"{value:.3f}" for value in figures.iloc[:3])
