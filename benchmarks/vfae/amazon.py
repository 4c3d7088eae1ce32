"""Domain adaptation on all 12 pairs of Amazon domains: python -m benchmarks.vfae.amazon

One setting serves all pairs. It is chosen on two of them, by the labels of the target domain's
*training* file, which training never sees. No test file plays a part in that.
"""

import itertools
from typing import Any

import keras
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import funck_tf as funck
from benchmarks.common import hardware, print_table
from funck_tf.evaluation.probes import classify

DEVELOPMENT_PAIRS = [("books", "kitchen"), ("electronics", "dvd")]
NETWORK = {"latent_dim": 50, "hidden_units": (100,)}
CANDIDATES: dict[str, list[dict[str, Any]]] = {
    "VFAE": [
        {"beta": 300, "mmd_weight": 3000, "epochs": 10},
        {"beta": 300, "mmd_weight": 3000, "alpha": 0.1, "epochs": 10},
    ],
    "DANN": [
        {"adversary_weight": 0.1, "epochs": 16},
        {"adversary_weight": 1, "epochs": 16},
    ],
}
# As Louizos et al.'s slides report them: DANN's and the VFAE's accuracy on each pair,
SLIDES = {
    "books → dvd": (0.784, 0.799),
    "books → electronics": (0.733, 0.792),
    "books → kitchen": (0.779, 0.816),
    "dvd → books": (0.723, 0.755),
    "dvd → electronics": (0.754, 0.786),
    "dvd → kitchen": (0.783, 0.822),
    "electronics → books": (0.713, 0.727),
    "electronics → dvd": (0.738, 0.765),
    "electronics → kitchen": (0.854, 0.850),
    "kitchen → books": (0.709, 0.720),
    "kitchen → dvd": (0.740, 0.733),
    "kitchen → electronics": (0.843, 0.838),
}
# and the lowest and highest accuracy of each probe for the domain.
SLIDES_DOMAIN = {"logistic": ("0.56", "0.60"), "forest": ("0.53", "0.56")}


def fitted(method: str, settings: dict[str, Any], train: dict[str, Any]) -> Any:
    schema = funck.Schema.infer(train, target="sentiment", sensitive="domain")
    own = {name: value for name, value in settings.items() if name != "epochs"}
    model = getattr(funck, method)(schema, **NETWORK, **own)
    # A few very long reviews give gradients that would swamp Adam's averages.
    adam = keras.optimizers.Adam(global_clipnorm=100.0)
    # Under Adam, DANN's two players overshoot each other and the domains move apart.
    model.compile(keras.optimizers.SGD(0.1) if method == "DANN" else adam)
    model.fit(train, epochs=settings["epochs"], batch_size=100, verbose=0)
    return model


def accuracy(model: Any, reviews: dict[str, Any]) -> float:
    """Of the model's own predictor, on a draw."""
    return float(
        (model.predict_proba(reviews, seed=0).argmax(axis=1) == reviews["sentiment"]).mean()
    )


def domain_accuracy(model: Any, source: dict[str, Any], target: dict[str, Any]) -> dict[str, float]:
    """Cross-validated on equally many draws from each domain, so that chance is 0.5."""
    draws = [model.encode(reviews, seed=seed) for seed, reviews in enumerate((source, target))]
    rows = min(map(len, draws))
    z, domains = np.concatenate([part[:rows] for part in draws]), np.repeat([0, 1], rows)
    return {
        f"Domain, {name}": classify(probe, z, domains).pooled()["accuracy"]
        for name, probe in (("logistic", "linear"), ("forest", "forest"))
    }


def measure(source: str, target: str, chosen: dict[str, dict[str, Any]]) -> dict[str, Any]:
    data, load = funck.datasets.load_amazon(source, target), funck.datasets.load_amazon_domain
    labelled, test = load(source), data.test
    row: dict[str, Any] = {"Pair": f"{source} → {target}"}
    row["Majority"] = float(np.bincount(test["sentiment"]).max() / len(test["sentiment"]))
    for name, transform in (("counts", lambda words: words), ("log counts", np.log1p)):
        linear = LogisticRegression(max_iter=1000).fit(
            transform(labelled["words"]), labelled["sentiment"]
        )
        row[f"Source only, {name}"] = linear.score(transform(test["words"]), test["sentiment"])
    for method in ("DANN", "VFAE"):
        model = fitted(method, chosen[method], data.train)
        row[method] = accuracy(model, test)
    row["Slides' DANN"], row["Slides' VFAE"] = SLIDES[row["Pair"]]
    return row | domain_accuracy(model, load(source, part="test"), test)


def select(method: str) -> dict[str, Any]:
    load, means = funck.datasets.load_amazon_domain, []
    for settings in CANDIDATES[method]:
        rows = []
        for source, target in DEVELOPMENT_PAIRS:
            model = fitted(method, settings, funck.datasets.load_amazon(source, target).train)
            leak = domain_accuracy(model, load(source), load(target))
            rows.append({"Target": accuracy(model, load(target)), **leak})
        means.append({"Settings": settings, **pd.DataFrame(rows).mean()})
    print_table(f"{method} on the development pairs' training files", means)
    return max(means, key=lambda row: row["Target"])["Settings"]


def main() -> None:
    chosen = {method: select(method) for method in CANDIDATES}
    pairs = list(itertools.permutations(funck.datasets.AMAZON_DOMAINS, 2))
    table = pd.DataFrame([measure(*pair, chosen) for pair in pairs])
    majority = table.pop("Majority")
    domain = {probe: table.pop(f"Domain, {probe}") for probe in SLIDES_DOMAIN}
    untouched = [target not in dict(DEVELOPMENT_PAIRS).values() for _, target in pairs]
    means = [
        {"Pair": name, **rows.mean(numeric_only=True)}
        for name, rows in (
            ("**Mean**", table),
            ("Mean of targets not used in selection", table[untouched]),
        )
    ]
    print_table(
        f"Accuracy on the target's test file; {hardware()}", table.to_dict("records") + means
    )
    print(f"\nThe majority class scores {majority.min():.3f} to {majority.max():.3f}.")
    probes = [
        {
            "Probe": probe.capitalize(),
            "Mean": found.mean(),
            "Lowest": found.min(),
            "Highest": found.max(),
            "Slides' lowest": SLIDES_DOMAIN[probe][0],
            "Slides' highest": SLIDES_DOMAIN[probe][1],
        }
        for probe, found in domain.items()
    ]
    print_table("Accuracy for the domain, from the VFAE's z", probes)


if __name__ == "__main__":
    main()
