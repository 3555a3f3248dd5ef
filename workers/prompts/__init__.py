"""The Jinja files in this folder: all that workers say to a model."""

from hashlib import sha256

from farm.templates import templates
from farm.text import cut_middle


def render(name: str, **values: object) -> str:
    prompts = templates("workers", "prompts", quoted=quoted, cut_middle=cut_middle)
    return prompts.get_template(f"{name}.j2").render(values).strip()


def quoted(text: str, name: str) -> str:
    """Foreign text between tags that it cannot close, as they hold its own hash."""
    tag = "text-" + sha256(text.encode(errors="replace")).hexdigest()[:8]
    return f"<{tag} name={name!r}>\n{text}\n</{tag}>"
