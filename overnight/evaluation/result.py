"""An evaluation's result, as `--json` prints it and `--against` reads it."""

from typing import Literal

from pydantic import BaseModel

from overnight.evaluation.estimates import Estimate


class Row(BaseModel):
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


class Unscored(BaseModel):
    arm: str
    task: str
    number: int
    fault: str = ""
    """Empty if it only has yet to run, or to finish."""


class Figures(BaseModel):
    """Of one arm. With no scored trial, or nothing to ask, there is None in place of a figure."""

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


class Difference(BaseModel):
    """`name` less `reference`."""

    name: str
    reference: str
    pairs: int
    verdict: Literal["better", "worse", "mixed", "can't tell"]
    """By `solved` and `hidden_pass_rate`."""
    measures: dict[str, Estimate]


class Prediction(BaseModel):
    arm: str
    task: str
    before: tuple[int, int]
    """Solved, and trials."""
    after: tuple[int, int]
    verdict: Literal["fixed", "not fixed", "was not broken", "not scored"]
    significant: bool


class Against(BaseModel):
    regression: bool
    differences: list[Difference]
    predictions: list[Prediction]
    left_out: list[str]
    """Tasks that are new, or have changed."""


class TaskFacts(BaseModel):
    digest: str
    written_by: str
    hidden_tests: int


class Result(Figures):
    """Its own figures are the first arm's."""

    arms: dict[str, Figures]
    models: dict[str, str]
    tasks: dict[str, TaskFacts]
    differences: list[Difference] = []
    shapley: list[Difference] = []
    against: Against | None = None
    budget_usd: float
    spent_usd: float
    unscored: list[Unscored]
    scored: list[Row]
