"""Prompts are Jinja templates in Markdown files, in a `prompts` folder beside the code that uses them."""

from collections.abc import Callable
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined


def prompts_beside(module: str) -> Callable[..., str]:
    """A function that renders the prompt of a given name."""
    environment = Environment(
        loader=FileSystemLoader(Path(module).with_name("prompts")),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )

    def render(name: str, /, **values: object) -> str:
        return environment.get_template(f"{name}.md").render(values).strip()

    return render
