"""The gap and the certificate for a model that was asked for more than overall parity."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from funck_tf.certificate import Certificate
from funck_tf.data.matching import UNKNOWN
from funck_tf.data.messages import listed
from funck_tf.data.within import value_codes, values_of, within_columns
from funck_tf.evaluation.sample import Sample

_AMONG = {
    "parity": "overall",
    "equal_opportunity": "in the positive class",
    "equalized_odds": "in each class",
}


class Notion(NamedTuple):
    """`strata` has, for each set of rows in which groups must match, their group codes.

    The other rows' codes are UNKNOWN.
    """

    words: str
    strata: list[np.ndarray]

    @classmethod
    def of(cls, model: Any, sample: Sample) -> Self | None:
        schema, settings = model.schema, model.describe()
        within = within_columns(schema, settings.get("within", ()))
        if not sample.tasks or (settings["fairness"] == "parity" and not within):
            return None
        strata = schema.sensitive.strata(settings["fairness"], schema.target)
        classes = strata.of(sample.labels) == np.arange(strata.count)[:, None]
        places = [np.ones((1, len(sample.s)), bool)]
        for column in within:
            places.append(
                value_codes(column, sample.table) == np.arange(len(values_of(column)))[:, None]
            )
        masks = [place & own for place in np.concatenate(places) for own in classes]
        words = _AMONG[settings["fairness"]]
        words += f" and within each value of {listed([c.name for c in within])}" * bool(within)
        return cls(words, [np.where(mask, sample.s, UNKNOWN) for mask in masks if mask.any()])

    def certified(
        self, overall: Certificate, release: Any, posterior: Any, **options: Any
    ) -> Certificate:
        """A stratum that shows fewer than two groups could hide any gap, so its bound is 1."""
        bounds = [
            release.certify(posterior, groups, **options).parity_gap_bound
            if len(np.unique(groups[groups != UNKNOWN])) > 1
            else 1.0
            for groups in self.strata
        ]
        return replace(overall, notion_bound=max(bounds, default=1.0))
