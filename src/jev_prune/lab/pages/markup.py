"""HTML in which every plain string is text. Only `tag` makes markup."""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from jev_prune.model import secrets

# Characters that a browser drops or obeys: controls, direction overrides, lone surrogates.
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


@dataclass(frozen=True, slots=True)
class Markup:
    source: str


Node = str | Markup


def _source(node: Node) -> str:
    if isinstance(node, Markup):
        return node.source
    shown = _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], node.replace("\r\n", "\n"))
    return html.escape(shown)


def tag(name: str, *children: Node, **attributes: str | float) -> Markup:
    """`name` may carry classes, as in `div.card.wide`. Underscores in attributes become hyphens."""
    element, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    listed = "".join(f' {k.replace("_", "-")}="{_source(str(v))}"' for k, v in attributes.items())
    return Markup(f"<{element}{listed}>{''.join(map(_source, children))}</{element}>")


def bullets(lines: Iterable[str]) -> Markup:
    return tag("ul", *(tag("li", line) for line in lines))


def table(header: Sequence[Node], rows: Iterable[Sequence[Node]]) -> Markup:
    head = tag("tr", *(tag("th", cell, scope="col") for cell in header))
    body = (
        tag("tr", tag("th", name, scope="row"), *(tag("td", cell) for cell in cells))
        for name, *cells in rows
    )
    return tag("div.scroll", tag("table", tag("thead", head), tag("tbody", *body)))


def page(title: str, *body: Node) -> str:
    style = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
    notice = f"Text that looks like a credential is shown as {secrets.MASK}. Check before sharing."
    main = tag("main", tag("h1", title), *body, tag("footer", notice))
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title).source}<style>{style}</style></head>"
        f"<body>{main.source}</body></html>\n"
    )
