"""An evaluation's result, as `--json` prints it and `--against` reads it."""

from typing import Literal

from pydantic import BaseModel

from overnight.evaluation.estimates import IntervalEstimate


class ScoredTrial(BaseModel):
    """A scored trial."""

    arm: str
    task: str
    number: int
    started: float
    folder: str = ""
    solved: bool
    hidden_pass_rate: float
    claimed: float
    cost_usd: float
    seconds: float
    steps: int
    cause: str = ""
    """Why it is not solved."""
    questions: int = 0
    useful_questions: int = 0
    answers_needed: int = 0
    answers_got: int = 0


class UnscoredTrial(BaseModel):
    arm: str
    task: str
    number: int
    fault: str = ""
    """How the machine or the provider failed. It is empty if the trial just has not finished yet."""


class ArmMetrics(BaseModel):
    """The metrics of one arm. A metric is None if no trial was scored, or if there was nothing to ask."""

    trials: int = 0
    solved: int = 0
    solved_interval: tuple[float, float] | None = None
    hidden_pass_rate: float | None = None
    hidden_pass_interval: tuple[float, float] | None = None
    pass_at_k: dict[int, float] = {}
    pass_hat_k: dict[int, float] = {}
    claimed: float | None = None
    gap: float | None = None
    false_claims: int = 0
    cost_usd: float | None = None
    seconds: float | None = None
    steps: float | None = None
    failures: dict[str, int] = {}
    ask_f1: float | None = None
    ask_precision: float | None = None
    ask_recall: float | None = None


class PairedDifference(BaseModel):
    """The measures of `name` minus those of `reference`."""

    name: str
    reference: str
    pairs: int
    verdict: Literal["better", "worse", "mixed", "can't tell"]
    """It is decided by `solved` and `hidden_pass_rate` alone."""
    measures: dict[str, IntervalEstimate]


class Prediction(BaseModel):
    """Whether a task that `--predict` named was fixed."""

    arm: str
    task: str
    before: tuple[int, int]
    """How many trials were solved, and how many there were."""
    after: tuple[int, int]
    verdict: Literal["fixed", "not fixed", "was not broken", "not scored"]
    significant: bool


class RegressionCheck(BaseModel):
    """How this evaluation compares with an earlier one."""

    regression: bool
    differences: list[PairedDifference]
    predictions: list[Prediction]
    left_out: list[str]
    """Tasks that are new, or have changed."""


class TaskInfo(BaseModel):
    digest: str
    written_by: str
    hidden_tests: int


class EvalResult(ArmMetrics):
    """The whole result. The metrics that it inherits are those of the first arm."""

    arms: dict[str, ArmMetrics]
    models: dict[str, str]
    tasks: dict[str, TaskInfo]
    differences: list[PairedDifference] = []
    shapley: list[PairedDifference] = []
    against: RegressionCheck | None = None
    budget_usd: float
    spent_usd: float
    unscored: list[UnscoredTrial]
    scored: list[ScoredTrial]
