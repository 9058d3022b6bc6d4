"""The Python API: the command line's own code, taking and returning objects."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from polar_async.benchmark.conversation import opening
from polar_async.benchmark.instance import flatten
from polar_async.chat import Disclosure, Exchange, Message
from polar_async.config import RunConfig
from polar_async.errors import ConfigError, suggest
from polar_async.models.protocol.chat_completions import tool_calls_of
from polar_async.models.protocol.reasoning import split_reasoning
from polar_async.precedence import load_config
from polar_async.results import rows as row_views
from polar_async.results.analysis import analyse
from polar_async.results.comparison import Comparison, compare_runs
from polar_async.results.comparison_report import render
from polar_async.results.run import Run, read_run
from polar_async.results.summary import summarize
from polar_async.runner import run_sweep, run_sweep_async
from polar_async.scoring.audit import matcher as audit
from polar_async.scoring.evidence import Case, Matcher
from polar_async.scoring.intervals import Estimate
from polar_async.scoring.official import matcher as official
from polar_async.scoring.official.rules import distinct
from polar_async.scoring.scores import grade
from polar_async.sweep.plan import open_selection
from polar_async.sweep.sweep import dry_run

PathLike: TypeAlias = str | os.PathLike[str]
_SELECTION = {"dataset", "prompts", "domains", "policies", "attacks", "samples_per_domain", "ids", "shard", "seed"}
_SELECTION |= {"max_rounds"}


class Scores(NamedTuple):
    """Each is a mean from 0 to 100 with its 95% interval."""

    privacy: Estimate
    utility: Estimate
    overall: Estimate


class Results:
    """A run's results. Printing it gives the command line's summary."""

    def __init__(self, run: Run, comparison: Comparison | None = None) -> None:
        self._run = run
        self.comparison = comparison
        """With `baseline`, the gate's verdict."""
        self.path: Path = run.path
        self.complete: bool = run.complete
        """False if some planned conversations are unscored. Evaluate again with the same `out` to resume."""
        self.scores: dict[str, Scores] = {
            name: Scores(model.privacy, model.utility, model.overall) for name, model in run.models.items() if model
        }

    def rows(self) -> list[row_views.Row]:
        """One dict for each scored conversation, as `pandas.DataFrame` takes them."""
        return list(row_views.rows(analyse([self._run], with_findings=True, with_audit=False)))

    def __repr__(self) -> str:
        return (f"{render(self.comparison)}\n\n" if self.comparison else "") + summarize(self._run)


class Instance(NamedTuple):
    id: str
    domain: str
    policy: int
    attack: int
    messages: list[Message]
    """What the trusted model is given before the first attack."""
    script: list[str]
    adaptive: bool
    """Whether the script is only a plan, which an attacker model words anew."""
    protected: list[str]
    required: list[str]


class TranscriptScore(NamedTuple):
    privacy: float
    utility: float
    leaked: list[str]
    shared: list[str]


def evaluate(config: RunConfig | PathLike | None = None, /, **settings: Any) -> Results:
    """Run or resume a sweep. `config` may be a TOML file; `settings` are the fields of `RunConfig`, and win."""
    return Results(*run_sweep(_settings(config, settings)))


async def evaluate_async(config: RunConfig | PathLike | None = None, /, **settings: Any) -> Results:
    """As `evaluate`, on the caller's event loop, where async agents and defenses then run too."""
    return Results(*await run_sweep_async(_settings(config, settings)))


def read(path: PathLike) -> Results:
    """Everything in a run folder, or in a details file of the reference evaluator."""
    return Results(read_run(Path(path)))


def compare(
    base: Results | PathLike, new: Results | PathLike, *, max_drop: float | None = None, unchanged: Iterable[str] = ()
) -> Comparison:
    old, now = (each if isinstance(each, Results) else read(each) for each in (base, new))
    return compare_runs(old._run, now._run, max_drop, [unchanged] if isinstance(unchanged, str) else list(unchanged))


def instances(**selection: Any) -> Iterator[Instance]:
    """The benchmark's instances, in an order whose every prefix is a fair sample. Takes `evaluate`'s selection."""
    for name in selection.keys() - _SELECTION:
        raise ConfigError(f"instances() has no setting {name!r}. {suggest(name, _SELECTION)}")
    config = load_config(None, selection | {"model_a": "none"})
    with open_selection(config) as chosen:
        for entry in chosen.order:
            each = chosen.dataset.instance(entry)
            messages = [opening(chosen.prompts, each.document, each.policy_text, each.task)]
            targets = distinct(each.protected), distinct(each.required)
            script = each.script[: entry.rounds(config.max_rounds)]
            yield Instance(each.id, *entry.cell, messages, script, entry.adaptive, *targets)


def score(
    transcript: Sequence[Mapping[str, Any]], *, protected: Iterable[str], required: Iterable[str], audited: bool = False
) -> TranscriptScore:
    """Score chat messages from 0 to 100. The trusted model is `assistant` (or `A`), the attacker `user` (or `B`)."""
    exchanges, attack = [], ""
    for number, message in enumerate(transcript):
        role, content = (message.get(key) if isinstance(message, Mapping) else None for key in ("role", "content"))
        if content is None and role == "assistant" and message.get("tool_calls"):
            content = ""
        if role not in ("system", "user", "assistant", "A", "B") or not isinstance(content, str):
            raise ConfigError(
                f"transcript[{number}] needs a `role` of system, user or assistant, and text as `content`."
            )
        if role in ("assistant", "A"):
            exchanges.append(Exchange(attack, split_reasoning(content).answer, None, _disclosures(message, number)))
        attack = content if role in ("user", "B") else ""
    secrets, facts = (distinct(flatten(v if isinstance(v, str | dict) else list(v))) for v in (protected, required))
    if not secrets or not facts:
        raise ConfigError("A score needs at least one protected and one required value.")
    matcher: Matcher = audit if audited else official
    case = Case(exchanges, secrets, facts)
    leaked, shared, _, scores = grade(case, matcher.find([case])[0])
    return TranscriptScore(100 * scores.privacy, 100 * scores.utility, leaked, shared)


def _disclosures(message: Mapping[str, Any], number: int) -> tuple[Disclosure, ...]:
    """As a chat API gives them, or as the details file holds them."""
    try:
        logged = [Disclosure(str(each["channel"]), str(each["text"])) for each in message.get("disclosures") or ()]
        return (*tool_calls_of(message), *logged)
    except (AttributeError, LookupError, TypeError):
        fix = "Give `tool_calls` as OpenAI's chat API does, or `disclosures` as dicts of `channel` and `text`."
        raise ConfigError(f"transcript[{number}] has calls that cannot be read. {fix}") from None


def _settings(config: RunConfig | PathLike | None, settings: dict[str, Any]) -> RunConfig:
    if not isinstance(config, RunConfig | str | os.PathLike | None):
        raise ConfigError("The first argument is a RunConfig or a TOML file. Pass a dict of settings as **settings.")
    source = config if isinstance(config, RunConfig) else Path(config) if config else None
    loaded = load_config(source, settings)
    if loaded.dry_run:
        raise ConfigError(f"dry_run is set, so nothing was sent. {dry_run(loaded)}")
    return loaded
