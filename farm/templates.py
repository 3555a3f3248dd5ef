"""The one way to load a package's Jinja files."""

from collections.abc import Callable
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from farm.text import count, dollars, duration, figure


@cache
def templates(package: str, folder: str = "templates", **filters: Callable[..., str]) -> Environment:
    """A line that holds only a tag leaves nothing behind, and values are escaped in HTML alone."""
    environment = Environment(
        loader=PackageLoader(package, folder),
        undefined=StrictUndefined,
        autoescape=select_autoescape(["html.jinja"]),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(counted=count, dollars=dollars, duration=duration, figure=figure, **filters)
    return environment
