"""The confidence by which an assessment stratifies rows and ranks suspect annotations."""

import numpy as np

from regal_core.arrays import Floats
from regal_core.kinds.protocol import Fit
from regal_core.kinds.several import SeveralFits
from regal_core.kinds.spans import TaggerFit


def get_confidences(fit: Fit) -> Floats:
    """Return the probability of each row's least certain decision, or 0 if it has no result.

    That is the score, except for spans. Their score is for the whole row, and so is near 0 in a
    long document however high its F1.
    """
    if isinstance(fit, SeveralFits):
        by_part = [
            np.where(_find_rows_with_results(part_fit), get_confidences(part_fit), 1)
            for _, part_fit in fit.fits
        ]
        confidences = np.min(by_part, axis=0)
    elif isinstance(fit, TaggerFit):
        is_human = [prediction.source == "human" for prediction in fit.predictions]
        confidences = np.where(is_human, 1, fit.confidences)
    else:
        confidences = np.array([prediction.score or 0 for prediction in fit.predictions], float)
    return np.where(_find_rows_with_results(fit), confidences, 0)


def _find_rows_with_results(fit: Fit) -> list[bool]:
    return [prediction.result is not None for prediction in fit.predictions]
