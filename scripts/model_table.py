"""Rewrite model/models.json from the installed genai-prices (MIT, pydantic/genai-prices).

Importing that package takes a quarter of a second, which every hook would pay, so the few figures
that we use are copied out of it.
"""

import json
from pathlib import Path

from genai_prices import data

from jev_prune.model import facts

# The makers themselves. Where two list a model, the first is believed about its prices.
MAKERS = ("anthropic", "openai", "google", "deepseek", "moonshotai", "zai", "zhipuai")
MAKERS += ("minimax", "x-ai", "mistral")
PRICES = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "output_mtok")


def aliases(clause):
    for inner in getattr(clause, "or_", ()):
        yield from aliases(inner)
    for kind in ("equals", "starts_with"):
        if name := getattr(clause, kind, None):
            yield name


def row(model):
    prices = model.prices[-1].prices if isinstance(model.prices, list) else model.prices
    amounts = (getattr(prices, name, None) for name in PRICES)
    return [model.context_window, *(a and float(getattr(a, "base", a)) for a in amounts)]


def main():
    providers = {provider.id: provider for provider in data.providers}
    models = [model for maker in MAKERS for model in providers[maker].models]
    named = [(model.id, model) for model in models]
    named += [(alias, model) for model in models for alias in aliases(model.match)]
    table = {}
    # A name that needs no shortening goes before the dated ones that shorten to it.
    for name, model in sorted(named, key=lambda pair: len(pair[0]) != len(facts.key(pair[0]))):
        window, *prices = row(model)
        if prices[0] and prices[-1] and not model.deprecated:
            known = table.setdefault(facts.key(name), [window, *prices])
            known[0] = known[0] or window
    lines = (f"{json.dumps(name)}: {json.dumps(table[name])}" for name in sorted(table))
    Path(facts.__file__).with_name("models.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
