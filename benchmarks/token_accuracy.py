"""Check the budget and the token estimates against the usage that transcripts record.

python benchmarks/token_accuracy.py FOLDER_OF_TRANSCRIPTS
"""

import argparse
import statistics
import time
from collections import defaultdict
from dataclasses import dataclass, replace

from jev_prune import transcripts
from jev_prune.live import budget
from jev_prune.model import tokens
from jev_prune.model.conversation import Conversation, Output, Text, Usage


@dataclass
class Step:
    real: int
    estimate: budget.Estimate
    grown: int
    """How much larger the request was than the one before."""
    seconds: float

    @property
    def miss(self) -> int:
        return self.estimate.tokens - self.real


def steps(conversation: Conversation) -> list[tuple[str, Step]]:
    """Every request but the first of a stretch, predicted from what came before it."""
    found, previous = [], None
    for at, item in enumerate(conversation.items):
        if isinstance(item, Usage):
            if previous:
                before = replace(conversation, items=conversation.items[:at], model=item.model)
                start = time.process_time()
                estimate = budget.predict(before)
                step = Step(
                    item.input, estimate, item.input - previous.input, time.process_time() - start
                )
                found.append((tokens.family(item.model), step))
            previous = item
    return found


def row(name: str, own: list[Step]) -> str:
    errors = sorted(abs(step.miss) / step.real for step in own)
    low = statistics.mean(-step.miss > step.estimate.margin for step in own)
    large = [abs(step.miss) / step.grown for step in own if step.grown > 2000] or [0]
    return (
        f"| {name} | {len(own):,} | {statistics.median(errors):.2%} "
        f"| {errors[len(errors) * 99 // 100]:.1%} | {low:.2%} "
        f"| {statistics.median(step.estimate.margin for step in own):,.0f} "
        f"| {statistics.median(large):.1%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    families: dict[str, list[Step]] = defaultdict(list)
    characters, seconds = 0, 0.0
    for path in transcripts.find([parser.parse_args().folder]):
        for conversation in transcripts.stretches(path):
            for family, step in steps(conversation):
                families[family].append(step)
            texts = [item.text for item in conversation.items if isinstance(item, Output | Text)]
            start = time.process_time()
            for text in texts:
                tokens.of_text(text, conversation.model)
            seconds += time.process_time() - start
            characters += sum(map(len, texts))
    everything = [step for own in families.values() for step in own]
    if not everything:
        parser.error("these transcripts record no usage")
    print(
        "| Family | Requests | Median error | 99th percentile | Low by more than the margin ",
        end="",
    )
    print("| Median margin | Median error of a step over 2,000 tokens |\n" + "|---" * 7 + "|")
    for name, own in {**families, "all": everything}.items():
        print(row(name, own))
    print(f"\nEstimates: {seconds * 1e9 / characters:.1f} ms per million characters")
    print(f"Prediction: {statistics.mean(step.seconds for step in everything) * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
