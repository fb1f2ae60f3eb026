"""Refit src/jev_prune/token_costs.json against real tokenizers.

    pip install numpy scipy rs-bpe ctok     # ctok needs Python 3.12
    python benchmarks/fit_tokens.py FOLDER_OF_TRANSCRIPTS

The samples are pieces of the transcripts, the system's translation catalogues, and generated
hashes, base64 and emoji. A fifth is held out, and the errors printed are on that fifth.
"""

import argparse
import base64
import gettext
import json
import random
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import ctok
import numpy as np
from rs_bpe.bpe import openai
from scipy.optimize import lsq_linear

from jev_prune import transcripts
from jev_prune.model import tokens
from jev_prune.model.conversation import Output, Text

LANGUAGES = {
    "cjk": "zh_CN zh_TW ja ko",
    "other scripts": "ru uk el ar he hi th",
    "latin": "de fr es",
}
O200K = openai.o200k_base()
TOKENIZERS = {
    "openai": O200K.count,
    "claude": lambda text: ctok.token_count(text) - 7,
    "claude-4.7": lambda text: ctok.token_count(text, "4.8") - 6,
}


def samples(folder: str, rng: random.Random) -> Iterator[tuple[str, str]]:
    pieces = [
        item.text[start : start + 2000]
        for path in transcripts.find([folder])
        for item in transcripts.history(path).items
        if isinstance(item, Output | Text)
        for start in range(0, len(item.text) - 300, 2000)
    ]
    for piece in rng.sample(pieces, min(len(pieces), 2500)):
        yield "transcripts", piece.encode(errors="replace").decode()
    for kind, languages in LANGUAGES.items():
        for language in languages.split():
            lines: list[str] = []
            for path in sorted(Path("/usr/share/locale", language).rglob("[!i]*.mo")):
                with path.open("rb") as file, suppress(ValueError):
                    lines += gettext.GNUTranslations(file)._catalog.values()
            for _ in range(40 if len(lines) > 100 else 0):
                yield kind, "\n".join(rng.sample(lines, 20))[:1500]
    for _ in range(50):
        yield "base64", base64.b64encode(rng.randbytes(600)).decode()
        yield "hashes", "\n".join(rng.randbytes(rng.choice([20, 32])).hex() for _ in range(15))
        yield "hashes", " ".join(str(uuid.UUID(bytes=rng.randbytes(16))) for _ in range(20))
        yield "numbers", ",".join(f"{rng.uniform(0, 9999):.{rng.randrange(5)}f}" for _ in range(99))
        yield "emoji", "".join(chr(rng.randrange(0x1F400, 0x1F650)) for _ in range(100))


def fit(counts: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Least relative error, with pairs that are rarely seen drawn towards one token."""
    pull = 0.03
    rows = np.vstack([counts / truth[:, None], pull * np.eye(256)])
    wanted = np.concatenate([np.ones(len(truth)), np.full(256, pull)])
    costs = lsq_linear(rows, wanted, bounds=(1 / tokens.UNIT, 255 / tokens.UNIT)).x
    return np.round(costs * tokens.UNIT).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    kinds, texts = zip(*samples(parser.parse_args().folder, random.Random(0)), strict=True)
    counts = np.array([np.bincount(list(tokens.pairs(text)), minlength=256) for text in texts])
    held = np.random.default_rng(0).random(len(texts)) < 0.2
    tables = {}
    for family, count in TOKENIZERS.items():
        truth = np.array([max(count(text), 1) for text in texts])
        costs = fit(counts[~held], truth[~held])
        tables[family] = [row.tobytes().hex(" ") for row in costs.reshape(16, 16)]
        errors = counts @ costs / tokens.UNIT / truth - 1
        for kind in dict.fromkeys(kinds):
            own = errors[held & (np.array(kinds) == kind)]
            low, high = np.percentile(own, [5, 95])
            print(
                f"{family:11}{kind:14}median {np.median(abs(own)):4.0%}  {low:+.0%} to {high:+.0%}"
            )
    Path(tokens.__file__).with_name("token_costs.json").write_text(
        json.dumps(tables, indent=1) + "\n"
    )


if __name__ == "__main__":
    main()
