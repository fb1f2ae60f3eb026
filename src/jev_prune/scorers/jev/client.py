"""Asking TypeSafe's Jev model yes-or-no questions, within fixed limits, all or nothing."""

import asyncio
import json
import logging
import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from jev_prune.errors import ScorerError

if TYPE_CHECKING:
    import httpx2

ENDPOINT = "https://api.typesafe.ai"
MODEL = "jev-1.13.0"
KEY_VARIABLE = "TYPESAFE_API_KEY"
DOLLARS_PER_TOKEN = 0.042 / 1e6
DEADLINE = 15.0

# In UTF-8 bytes, since no tokenizer is published and a token is never less than a byte.
MAX_STATE = 24_000
MAX_STATE_AND_QUESTION = 28_000
MAX_REQUEST = 56_000

_STATUS = {
    401: f"it refused the key in {KEY_VARIABLE}",
    429: "the rate limit was reached",
    529: "it is overloaded",
}


def size(value: Any) -> int:
    return len(serialised(value).encode())


def serialised(value: Any) -> str:
    """As it is sent. The service refuses a lone surrogate, so one becomes a question mark."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="replace").decode()


def question(instructions: str, true: str, false: str) -> dict[str, Any]:
    criteria = {"true": true, "false": false}
    return {"type": "noul", "instructions": instructions, "criteria": criteria}


@dataclass(frozen=True, slots=True)
class Batch:
    state: Mapping[str, Any]
    questions: Mapping[str, Mapping[str, Any]]

    def body(self) -> dict[str, Any]:
        whole = {"state": self.state, "model": MODEL, "questions": self.questions}
        body: dict[str, Any] = json.loads(serialised(whole))
        return body

    def fits(self) -> bool:
        state = size(self.state)
        return (
            state <= MAX_STATE
            and state + max(map(size, self.questions.values())) <= MAX_STATE_AND_QUESTION
            and size(self.body()) <= MAX_REQUEST
        )


@dataclass(frozen=True, slots=True)
class Answers:
    probabilities: dict[str, float]
    """By question, over all batches."""
    report: dict[str, float]


class Judge(Protocol):
    def ask(self, batches: Sequence[Batch]) -> Answers: ...


class DryRun:
    """Sends nothing, and records what would have been sent."""

    def __init__(self) -> None:
        self.bodies: list[dict[str, Any]] = []

    def ask(self, batches: Sequence[Batch]) -> Answers:
        self.bodies += [batch.body() for batch in batches]
        return Answers({key: 1.0 for batch in batches for key in batch.questions}, {})


@dataclass(frozen=True, slots=True)
class Jev:
    transport: "httpx2.AsyncBaseTransport | None" = None
    """For tests. No setting or environment variable can send the key anywhere else."""
    deadline: float = DEADLINE

    def ask(self, batches: Sequence[Batch]) -> Answers:
        if not os.environ.get(KEY_VARIABLE, "").strip():
            raise ScorerError(f"the Jev scorer needs a key in {KEY_VARIABLE}")
        if not all(batch.fits() for batch in batches):
            raise ScorerError("a request to Jev would be over its size limits")
        # Only cancellation stops a reply that trickles in, and the caller may be inside a loop.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: asyncio.run(self._ask(batches))).result()

    async def _ask(self, batches: Sequence[Batch]) -> Answers:
        import httpx2
        import typesafe_sdk as sdk

        logging.getLogger("typesafe_sdk").addFilter(_without_bodies)
        probabilities: dict[str, float] = {}
        tokens, started = 0, time.monotonic()
        try:
            async with (
                asyncio.timeout(self.deadline),
                sdk.AsyncTypeSafeClient(
                    base_url=ENDPOINT,
                    model=MODEL,
                    retry=sdk.RetryPolicy(max_retries=0),
                    compression=False,
                    timeout=self.deadline,
                    http_client=httpx2.AsyncClient(transport=self.transport, trust_env=False),
                ) as client,
            ):
                for batch in batches:
                    body = batch.body()
                    response = await client.system_one(body["state"], body["questions"])
                    probabilities |= _validated(batch, response.answers)
                    tokens += response.usage.input_tokens or 0
        except TimeoutError:
            raise ScorerError(f"Jev did not answer within {self.deadline:g} seconds") from None
        except sdk.TypeSafeAPIResponseValidationError as error:
            raise ScorerError(f"Jev's reply is malformed at {error.field_path[:80]!r}") from None
        except sdk.TypeSafeAPIError as error:
            raise ScorerError(_refusal(error.status, error.body)) from None
        except sdk.TypeSafeError as error:
            raise ScorerError(f"Jev could not be asked: {str(error)[:200]}") from None
        report = {
            "requests": len(batches),
            "seconds": time.monotonic() - started,
            "input_tokens": tokens,
            "dollars": tokens * DOLLARS_PER_TOKEN,
        }
        return Answers(probabilities, report)


def _without_bodies(record: logging.LogRecord) -> bool:
    """The SDK logs request bodies at DEBUG, whenever the application's logging allows that."""
    return record.levelno > logging.DEBUG


def _validated(batch: Batch, answers: Mapping[str, Any]) -> dict[str, float]:
    """The SDK accepts missing answers and any number as a probability."""
    if missing := batch.questions.keys() - answers.keys():
        raise ScorerError(f"Jev's reply is missing {len(missing)} of its answers")
    if answers.keys() - batch.questions.keys():
        raise ScorerError("Jev's reply answers a question that was not asked")
    probabilities = {key: getattr(answer, "noul", -1.0) for key, answer in answers.items()}
    if not all(0 <= probability <= 1 for probability in probabilities.values()):
        raise ScorerError("Jev's reply holds an answer that is not a probability from 0 to 1")
    return probabilities


def _refusal(status: int, body: object) -> str:
    """The body is never quoted: it may be a whole web page, or echo what was sent."""
    if status == 403 and isinstance(body, str) and "<html" in body.lower():
        cause = "a firewall blocked the request, as it can when it holds shell or SQL text"
    elif 300 <= status < 400:
        cause = "a redirect, which is never followed"
    else:
        cause = _STATUS.get(status, "it refused the request")
    return f"Jev answered HTTP {status}: {cause}"
