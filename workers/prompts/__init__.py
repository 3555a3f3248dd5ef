"""The Jinja files in this folder: all that workers say to a model."""

from hashlib import sha256

from farm.templates import templates


def render(name: str, **values: object) -> str:
    prompts = templates("workers", "prompts", quoted=quoted, shortened=shortened)
    return prompts.get_template(f"{name}.j2").render(values).strip()


def quoted(text: str, name: str) -> str:
    """Foreign text between tags that it cannot close, as they hold its own hash."""
    tag = "text-" + sha256(text.encode(errors="replace")).hexdigest()[:8]
    return f"<{tag} name={name!r}>\n{text}\n</{tag}>"


def shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most:,} characters left out]\n{text[-(most // 2) :]}"
