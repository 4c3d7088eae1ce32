"""Faces under five lightings, Extended Yale B: python -m benchmarks.vfae.yaleb

Every candidate trains on the 190 training images. Relit copies of those images choose among them,
by accuracy for the person minus a forest's for the lighting. Only the chosen one sees the test
set, and `--select` stops before that.
"""

import argparse
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pandas as pd

import funck_tf as funck
from benchmarks.common import hardware, print_table
from benchmarks.vfae.relight import relit
from funck_tf.evaluation.probes import classify

EPOCHS = 600
CANDIDATES: dict[str, list[dict[str, Any]]] = {
    "MMDNetwork": [{"mmd_weight": 1}],
    "VFAE": [
        {"alpha": 0.1, "beta": beta, "mmd_weight": mmd_weight}
        for beta in (1000, 3000)
        for mmd_weight in (300, 3000)
    ],
}
COLUMNS = [
    "Model",
    "Person",
    "Lighting, logistic",
    "Lighting, forest",
    "Balanced, logistic",
    "Balanced, forest",
]
# As Louizos et al.'s slides report them, in the order of the columns.
SLIDES = [
    ("Slides' raw pixels", "0.78", "0.961", "0.952"),
    ("Slides' network + MMD", "0.82"),
    ("Slides' VFAE", "0.846", "0.565", "0.435"),
]

Images = dict[str, Any]


def fitted(method: str, settings: dict[str, Any], train: Images) -> Any:
    # Scaling the features to one length keeps a dim image from drowning in the draw's noise.
    features = keras.layers.Dense(
        100, kernel_initializer=keras.initializers.RandomNormal(0, 0.002, 0)
    )
    body = keras.Sequential([features, keras.layers.LayerNormalization()])
    schema = funck.Schema.infer(train, target="person", sensitive="light")
    model = getattr(funck, method)(schema, latent_dim=50, encoder_body=body, **settings)
    model.compile(keras.optimizers.AdamW(1e-3, weight_decay=0.3))
    model.fit(train, epochs=EPOCHS, verbose=0)
    return model


def figures(
    encode: Callable[[Images, int], np.ndarray], train: Images, images: Images
) -> dict[str, Any]:
    """Probes are fitted on the training images, as in the slides."""
    known, new = encode(train, 0), encode(images, 1)

    def probe(name: Any, column: str) -> dict[str, float]:
        values, codes = np.unique(train[column], return_inverse=True)
        truth = np.searchsorted(values, images[column])
        return classify(name, new, truth, train=(known, codes), protocol="paper").pooled()

    row = {"Person": probe("linear", "person")["accuracy"]}
    for name, heading in (("linear", "logistic"), ("forest", "forest")):
        found = probe(name, "light")
        row[f"Lighting, {heading}"] = found["accuracy"]
        row[f"Balanced, {heading}"] = found["balanced_accuracy"]
    return row


def model_figures(model: Any, train: Images, images: Images) -> dict[str, Any]:
    def own_accuracy(**how: Any) -> float:
        named = np.array(model.schema.target.classes)[model.predict_proba(images, **how).argmax(1)]
        return float((named == np.asarray(images["person"])).mean())

    row = figures(lambda part, seed: model.encode(part, seed=seed), train, images)
    lights = np.unique(images["light"], return_inverse=True)[1]
    insider = classify("linear", model.encode(images, seed=1), lights).pooled()
    return row | {
        "Person": own_accuracy(seed=1),
        "Person, from the mean": own_accuracy(mean=True),
        "Balanced, fitted on these images": insider["balanced_accuracy"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--select", action="store_true")
    select_only = parser.parse_args().select
    data, selection, chosen = funck.datasets.load_yaleb(), [], {}
    train, validation, test = data.train, relit(data.train), data.test
    for method, candidates in CANDIDATES.items():
        models = {f"{method} {own}": fitted(method, own, train) for own in candidates}
        scores = [
            {"Model": name, **model_figures(m, train, validation)} for name, m in models.items()
        ]
        best = max(scores, key=lambda score: score["Person"] - score["Lighting, forest"])["Model"]
        selection, chosen[best] = selection + scores, models[best]
    print_table("On relit training images", selection)
    if select_only:
        return
    shares = {
        name: pd.Series(test[name]).value_counts(normalize=True).max()
        for name in ("person", "light")
    }
    results = [
        {
            "Model": "Majority class",
            "Person": shares["person"],
            "Lighting, logistic": shares["light"],
            "Lighting, forest": shares["light"],
        },
        {"Model": "Raw pixels", **figures(lambda part, _: part["pixels"], train, test)},
        *({"Model": name, **model_figures(m, train, test)} for name, m in chosen.items()),
    ]
    table = pd.DataFrame(results)
    slides = [dict(zip(COLUMNS, row, strict=False)) for row in SLIDES]
    print_table(f"On the test images; {hardware()}", table[COLUMNS].to_dict("records") + slides)
    further = table.drop(columns=COLUMNS[1:]).dropna()
    print_table("Further figures of the trained models", further.to_dict("records"))


if __name__ == "__main__":
    main()
