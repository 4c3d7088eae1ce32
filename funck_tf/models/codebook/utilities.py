"""How well a code's centre stands for a row's class probabilities u(x)."""

import abc
from typing import final

import numpy as np

_DECISION_WEIGHT = 0.5


class Utility(abc.ABC):
    """Minus a divergence of u(x) from a centre, which is linear in u(x) but for a constant."""

    @abc.abstractmethod
    def coefficients(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Slopes of shape (classes, codes), and an offset for each code."""

    @abc.abstractmethod
    def flattened(self, kept: np.ndarray) -> np.ndarray:
        """u(x) in coordinates where the divergence is about a squared distance."""

    def gain(self, centres: np.ndarray, shares: np.ndarray) -> float:
        """The mean utility of codes whose centres are their rows' means, less that of one code."""

        def own(points: np.ndarray) -> np.ndarray:
            slopes, offsets = self.coefficients(points)
            return (points * slopes.T).sum(axis=1) + offsets

        return max(float(shares @ own(centres) - own(shares[None] @ centres)[0]), 1e-9)


@final
class SquaredError(Utility):
    """With a reward for the right decision, so that no code straddles the line between two."""

    def coefficients(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes = 2 * centres + _DECISION_WEIGHT * decisions_of(centres)
        return slopes.T, -np.square(centres).sum(axis=1)

    def flattened(self, kept: np.ndarray) -> np.ndarray:
        return kept


@final
class LogLoss(Utility):
    """Also tells small chances apart, which ranks a rare class."""

    def coefficients(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.log(np.maximum(centres, 1e-6)).T, np.zeros(len(centres))

    def flattened(self, kept: np.ndarray) -> np.ndarray:
        return np.sqrt(kept)


def decisions_of(centres: np.ndarray) -> np.ndarray:
    """Each code's likeliest class, one-hot."""
    return np.eye(centres.shape[1])[centres.argmax(axis=1)]


def accuracy_and_auc(centres: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """Those of codes with these shares of the rows, were their centres the true class rates."""
    mass = centres * shares[:, None]
    others = shares[:, None] - mass
    wins = (np.sign(centres[:, None] - centres) + 1) / 2
    pairs = np.maximum(mass.sum(axis=0) * others.sum(axis=0), 1e-12)
    aucs = np.einsum("kc,klc,lc->c", mass, wins, others) / pairs
    return float(mass.max(axis=1).sum()), float(aucs.mean())
