"""The settings that `natgrad` and `logel` share."""

from typing import Annotated

from annotated_types import Ge, Gt, Le

from ....errors import OnlookerError
from ....features.generic import KNOT_QUANTILES, MAX_KNOT_COLUMNS, MAX_UNIT_RATIO
from ...settings import Count, NonNegative, Positive, Share, settings_class
from ..endings import EndingsChoice, check_endings
from ..stages import SAMPLE_STEPS
from .screening import SCREEN_ABOVE, SCREENED_COLUMNS

AtLeastOne = Annotated[float, Ge(1)]
AtLeastTwo = Annotated[int, Ge(2)]
BasisSize = Annotated[int, Gt(0), Le(65)]  # a constant, and the clone's 64 hidden units

GENERIC_SETTINGS = (
    "knot_quantiles",
    "max_knot_columns",
    "max_unit_ratio",
    "lasso_penalties",
    "lasso_slack",
    "linear_penalty",
    "alive_penalty",
)


@settings_class
class GradientMatching:
    gamma: Share = 0.99  # assumed of the learner
    basis_size: BasisSize = 48  # functions of the state along which a step is measured

    min_stage_steps: Count = 8192  # smaller stages are joined
    min_stages: AtLeastTwo = 8  # but not into fewer than these
    sample_steps: AtLeastTwo = SAMPLE_STEPS  # from which the generic terms are made
    screen_above: Count = SCREEN_ABOVE  # wider observations are screened
    screened_columns: Count = SCREENED_COLUMNS  # of which at most these are kept

    knot_quantiles: tuple[Share, ...] = KNOT_QUANTILES  # the c of the generic terms |obs[i] − c|
    max_knot_columns: Count = MAX_KNOT_COLUMNS  # with more observations, 0 is the only knot
    max_unit_ratio: AtLeastOne = MAX_UNIT_RATIO  # columns further apart in size differ in units

    add_generic: bool = False  # choose among the given features and the generic terms together

    clone_min_updates: Count = 100  # of each fit of the clone
    clone_learning_rate: Positive = 3e-3
    clone_ridge: Positive = 1e-3  # of the regression of its residuals on the basis
    value_units: Count = 64  # in each of the value basis's two hidden layers
    value_ridge: Positive = 1e-4  # of each term's critic

    fit_rounds: Count = 8  # of fitting the weights and the step sizes in turn
    folds: AtLeastTwo = 5  # runs of stages that are held out in turn
    ridge_penalties: tuple[Positive, ...] = (0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4, 1e-6)  # to try
    lasso_penalties: tuple[Positive, ...] = (6.0, 4.5, 3.5)  # standard errors asked of a term
    lasso_slack: Positive = 0.85  # the lasso proposes terms at this share of that evidence
    linear_penalty: Positive = 1.5  # the penalty weight of a linear term, where a cost's is 1
    alive_penalty: Positive = 0.01  # the penalty weight of `alive`

    endings: EndingsChoice = "auto"  # good rewards every termination; bad keeps the fit as it is
    min_evidence: NonNegative = 4.0  # standard errors of learning, under which it warns
    max_zigzag: Positive = 0.9  # of the distance of consecutive stages over that of any two
    max_alternation: Positive = 1.5  # of the same over that of stages two apart
    min_dependence_ratio: Share = 0.15  # of actions on the state, last stage over first
    min_share: Share = 0.05  # of a term that `in_words` names
    max_reward_range: AtLeastOne = 1e4  # a main term beyond this or its inverse is rescaled

    def __post_init__(self) -> None:
        check_endings(self.endings)
        for name in ("ridge_penalties", "lasso_penalties"):
            if not getattr(self, name):
                raise OnlookerError(f"The setting {name} is empty. Give at least one penalty.")
