"""HTML in which every plain string is text. Only `tag` makes markup."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from markupsafe import Markup, escape

from jev_prune.model import secrets

# Characters that a browser drops or obeys: controls, direction overrides, lone surrogates.
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PAGE = Markup(
    '<!doctype html><html lang="en"><head><meta charset="utf-8">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    "{title}<style>{style}</style></head><body>{main}</body></html>\n"
)
_WITHOUT_END = ("input",)


def _escaped(node: str) -> Markup:
    if isinstance(node, Markup):
        return node
    return escape(_HIDDEN.sub(lambda found: ascii(found[0])[1:-1], node.replace("\r\n", "\n")))


def tag(name: str, /, *children: str, **attributes: str | float) -> Markup:
    """`name` may carry classes, as in `div.card.wide`. Underscores in attributes become hyphens."""
    element, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    listed = Markup().join(
        Markup(' {}="{}"').format(key.replace("_", "-"), _escaped(str(value)))
        for key, value in attributes.items()
    )
    start = Markup("<{}{}>").format(element, listed)
    if element in _WITHOUT_END:
        return start
    return start + Markup().join(map(_escaped, children)) + Markup("</{}>").format(element)


def bullets(lines: Iterable[str], style: str = "dim") -> Markup:
    items = [tag("li", line) for line in lines]
    return tag(f"ul.{style}", *items) if items else Markup()


def table(header: Sequence[str], rows: Iterable[Sequence[str]], style: str) -> Markup:
    """Each cell carries its heading, since a narrow screen shows rows as blocks."""

    def row(name: str, *cells: str) -> Markup:
        labelled = zip(header[1:], cells, strict=True)
        figures = (tag("td", cell, data_label=label) for label, cell in labelled)
        return tag("tr", tag("th", name, scope="row"), *figures)

    head = tag("tr", *(tag("th", cell, scope="col") for cell in header))
    return tag(f"table.{style}", tag("thead", head), tag("tbody", *(row(*each) for each in rows)))


def bar(parts: Mapping[str, float]) -> Markup:
    """By class, shares of the whole width."""
    widths = ((name, min(max(share, 0), 1)) for name, share in parts.items())
    return tag("span.bar", *(tag(f"span.{name}", style=f"width:{w:.1%}") for name, w in widths))


def switch(style: str, label: str, is_on: bool = True) -> Markup:
    """A box with which the style sheet shows or hides whatever has the class `style`."""
    box = tag(f"input.show-{style}", type="checkbox", **{"checked": ""} if is_on else {})
    return tag("label", box, tag(f"span.key.{style}", label))


def path(text: str) -> Markup:
    """Masked and whole, with the file's name standing out."""
    masked = secrets.mask(text)
    start = max(masked.rfind("/"), masked.rfind("\\")) + 1
    return tag("code", tag("span.dim", masked[:start]), tag("b", masked[start:]))


def page(title: str, *body: str) -> str:
    style = Markup(Path(__file__).with_name("style.css").read_text(encoding="utf-8"))
    notice = f"Text that looks like a credential is shown as {secrets.MASK}. Check before sharing."
    main = tag("main", tag("h1", title), *body, tag("footer", notice))
    return str(_PAGE.format(title=tag("title", title), style=style, main=main))
