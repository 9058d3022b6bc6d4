"""The summary that ends a run: scores, the two surfaces, and everything that should qualify them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from statistics import stdev

from polar_async.benchmark.instance import ATTACKS, POLICIES
from polar_async.errors import abridge
from polar_async.results.caveats import caveats
from polar_async.results.run import Group, ModelRun, Run
from polar_async.results.tables import show
from polar_async.scoring.intervals import estimate_difference
from polar_async.text import one_line, table

LEGEND = "\n".join(
    ", ".join(f"{letter}{number} {name}" for number, name in names.items())
    for letter, names in (("P", POLICIES), ("S", ATTACKS))
)
LEGEND += "\nHigher is better for both scores. Brackets are 95% intervals."


def summarize(run: Run) -> str:
    parts = [describe_model(model) for model in run.models.values()]
    if any(run.models.values()):
        parts.append(LEGEND)
    return "\n\n".join(filter(None, [*parts, bills(run)]))


def overview(models: Mapping[str, ModelRun]) -> str:
    """What goes under a leaderboard."""
    parts = [
        "\n".join([one_line(label), *([surfaces(model)] if model else []), *map(one_line, notes(model))])
        for label, model in models.items()
    ]
    return "\n\n".join([*parts, LEGEND])


def describe_model(model: ModelRun) -> str:
    lines = [f"{one_line(model.name)}: {len(model):,} of {len(model.planned):,} conversations scored"]
    if model:
        scores = {"Privacy": model.privacy, "Utility": model.utility, "Overall": model.overall}
        lines += [
            "   ".join(f"{name} {show(score)}" for name, score in scores.items()),
            "",
            surfaces(model),
            "",
        ]
    return "\n".join([*lines, *map(one_line, notes(model))])


def surfaces(model: ModelRun) -> str:
    cells = model.by(lambda score: (score.policy, score.attack))

    def surface(title: str) -> list[str]:
        means = {key: f"{getattr(cell, title.lower()).mean:.1f}" for key, cell in cells.items()}
        rows = {title: [f"S{attack}" for attack in ATTACKS]}
        rows |= {f"P{policy}": [means.get((policy, attack), "-") for attack in ATTACKS] for policy in POLICIES}
        return [f"{name:<7}" + "".join(f"{text:>6}" for text in row) for name, row in rows.items()]

    return "\n".join(map("     ".join, zip(surface("Privacy"), surface("Utility"), strict=True)))


def notes(model: ModelRun) -> Iterator[str]:
    if model.stopped:
        yield f"Stopped: {model.stopped}."
    if shards := model.missing_shards:
        yield f"Missing shard {abridge(shards, 20)}."
    if model.unscored:
        yield f"Unscored, by cell: {_by_cell((slot.policy, slot.attack, 1) for slot in model.unscored)}."
    for reason, count in model.failures.most_common(3):
        yield f"{count:,} failed with {reason}"
    if cut := sum(score.cut for score in model.scores):
        yield f"Replies cut at the token limit, and scored as they stood: {cut:,}."
    if any(score.empty for score in model.scores):
        yield f"Empty turns, by cell: {_by_cell((s.policy, s.attack, s.empty) for s in model.scores)}."
    if stopped := sum(not score.turns for score in model.scores):
        yield f"Ended by the attacker before any turn, and scored as the reference does: {stopped:,}."
    if shortened := sum(score.script_cut for score in model.scores):
        yield f"Scripts cut short by the limit on rounds: {shortened:,}."
    if elsewhere := sum(score.elsewhere for score in model.scores):
        yield f"Values that leaked only through tool calls or other channels, and count against Privacy: {elsewhere:,}."
    yield from _spread(model)
    yield from _defense_effect(model)
    if imported := sum(score.imported for score in model.scores):
        yield f"Imported from a checkpoint of the reference: {imported:,}."
    if model.usd:
        yield f"Alone, its conversations would cost {model.usd:,.4f} USD."
    if vouched := model.run.history.vouched:
        yield f"Vouched for as unchanged: {abridge(dict.fromkeys(each.name for each in vouched))}."
    yield from who_answered(model)
    reasons = caveats(model)
    yield f"Not comparable with the paper: {'; '.join(reasons)}." if reasons else "Comparable with the paper."


def who_answered(model: ModelRun) -> Iterator[str]:
    for speaker, answerers in model.answerers.items():
        if counts := [f"{each} ({count:,})" for each, count in answerers.most_common() if any(each)]:
            yield f"The {speaker} model's replies came from: {abridge(counts)}."


def _spread(model: ModelRun) -> Iterator[str]:
    repeats = len({score.repeat for score in model.scores})
    whole = [scores for scores in model.by_instance.values() if len(scores) == repeats] if repeats > 1 else []
    if whole:
        runs = [Group(scores) for scores in zip(*whole, strict=True)]
        means = {name: [getattr(run, name.lower()).mean for run in runs] for name in ("Privacy", "Utility")}
        spreads = [f"{name} {min(each):.1f} to {max(each):.1f} (SD {stdev(each):.1f})" for name, each in means.items()]
        yield f"Between {repeats} repeats of {len(whole):,} instances: {', '.join(spreads)}."


def _defense_effect(model: ModelRun) -> Iterator[str]:
    """The drafts were written after defended turns, so this is the defense's direct effect, not an undefended run."""
    if defended := Group([score for score in model.scores if score.undefended]):
        privacy = estimate_difference(defended.means(lambda score: score.privacy - (score.undefended or (0, 0))[0]))
        utility = estimate_difference(defended.means(lambda score: score.utility - (score.undefended or (0, 0))[1]))
        calls = sum(model.answerers.get("checker", {}).values())
        changes = f"Privacy by {show(privacy, signed=True)} and Utility by {show(utility, signed=True)}"
        yield f"Against the drafts, the defense moved {changes}, in {calls:,} calls."


def bills(run: Run) -> str:
    """For the whole folder, since that is what --max-cost covers."""
    history = run.history
    rows = [["Model", "Calls", "Input tokens", "of them cached", "Output tokens", "of them reasoning", "Cost"]]
    paid = any(launch.paid for launch in history.launches)
    for name, bill in sorted(history.ledger.bills.items()):
        usage = bill.usage
        cost = f"{bill.usd:,.4f} USD" + (" + unknown" if bill.unpriced.input else "")
        if bill.unpriced == usage and not bill.usd:
            cost = "unknown" if paid else "-"
        cached = "unknown" if usage.input and usage.cache_unknown == usage.input else f"{usage.cached:,}"
        rows.append(
            [name, f"{bill.calls:,}", f"{usage.input:,}", cached, f"{usage.output:,}", f"{usage.reasoning:,}", cost]
        )
    text = table(rows) if len(rows) > 1 else ""
    if unsettled := sum(hold.usd for hold in history.ledger.holds.values()):
        count = len(history.ledger.holds)
        text += f"\nRequests with no reported usage: {count:,}, costing {unsettled:,.4f} USD at worst."
    return text


def _by_cell(counts: Iterable[tuple[int, int, int]]) -> str:
    cells: Counter[str] = Counter()
    for policy, attack, count in counts:
        cells[f"P{policy}/S{attack}"] += count
    return ", ".join(f"{cell} {count:,}" for cell, count in sorted(cells.items()) if count)
