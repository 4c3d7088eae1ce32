"""The baselines and the peers, with their libraries' defaults unless a comment says why not."""

from collections.abc import Callable

import numpy as np
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.preprocessing import CorrelationRemover
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from benchmarks.invariance.folds import Figures, Fold
from benchmarks.prototypes import prototype_learner


def majority(fold: Fold) -> Figures:
    return fold.score_predictions(np.full(len(fold.test.y), np.bincount(fold.train.y).argmax()))


def raw(fold: Fold) -> Figures:
    return fold.score_representation(fold.train.x, fold.test.x)


def exponentiated_gradient(fold: Fold) -> Figures:
    _, x, y, s = fold.train
    learner = LogisticRegression(solver="newton-cholesky")
    model = ExponentiatedGradient(learner, DemographicParity()).fit(x, y, sensitive_features=s)
    return fold.score_predictions(model.predict(fold.test.x, random_state=0))


def threshold_optimizer(fold: Fold) -> Figures:
    _, x, y, s = fold.train
    model = ThresholdOptimizer(estimator=HistGradientBoostingClassifier(random_state=0))
    model.fit(x, y, sensitive_features=s)
    predicted = model.predict(fold.test.x, sensitive_features=fold.test.s, random_state=0)
    return fold.score_predictions(predicted)


def correlation_remover(fold: Fold) -> Figures:
    train, test = (np.column_stack([part.s, part.x]) for part in (fold.train, fold.test))
    remover = CorrelationRemover(sensitive_feature_ids=[0]).fit(train)
    return fold.score_representation(remover.transform(train), remover.transform(test))


def prototypes(fold: Fold) -> Figures:
    encode = prototype_learner(*fold.train[1:])
    return fold.score_representation(encode(fold.train.x), encode(fold.test.x))


def leace(fold: Fold) -> Figures:
    import torch
    from concept_erasure import LeaceEraser

    train, test = torch.from_numpy(fold.train.x), torch.from_numpy(fold.test.x)
    eraser = LeaceEraser.fit(train, torch.from_numpy(fold.train.s).double())
    return fold.score_representation(eraser(train).numpy(), eraser(test).numpy())


PEERS: dict[str, Callable[[Fold], Figures]] = {
    "Majority class": majority,
    "Raw features": raw,
    "ExponentiatedGradient": exponentiated_gradient,
    "ThresholdOptimizer (needs s)": threshold_optimizer,
    "CorrelationRemover (needs s)": correlation_remover,
    "Prototype learner": prototypes,
    "LEACE": leace,
}
