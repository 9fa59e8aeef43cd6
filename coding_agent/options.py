"""The settings that shape a session."""

from pydantic import Field

from harness.models import ModelOptions
from harness.options import Efforts, Extensions


class SessionOptions(ModelOptions, Extensions):
    effort: Efforts = Field(default_factory=Efforts, description="How hard the model thinks in each phase.")
    review: bool = Field(default=True, description="Have a fresh context review each green candidate.")
