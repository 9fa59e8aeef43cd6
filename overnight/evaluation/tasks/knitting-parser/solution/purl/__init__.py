"""Read, check and print knitting patterns."""

from .model import PatternError
from .output import chart, tidy
from .parser import parse

__all__ = ["PatternError", "chart", "parse", "tidy"]
