"""What can happen to some run folders, and how a history of it is drawn and made shorter."""

import random
from dataclasses import dataclass, fields, replace

FOLDERS = "abc"
LABELS = ("bare", "guard", "plain", "agent", "object")
PASSING_FAULTS = ("flaky", "busy checks", "spell")
"""These cost no conversation."""
BAD_SERVERS = ("silent", "dead", "blocked", "narrow")
FAULTS = (*PASSING_FAULTS, *BAD_SERVERS, "raises")


@dataclass(frozen=True, repr=False)
class Step:
    def changed(self):
        return [field for field in fields(self) if getattr(self, field.name) != field.default]

    def __repr__(self):
        given = ", ".join(f"{field.name}={getattr(self, field.name)!r}" for field in self.changed())
        return f"{type(self).__name__}({given})"


@dataclass(frozen=True, repr=False)
class Launch(Step):
    folder: str = "a"
    labels: tuple = ("bare",)
    instances: tuple | None = None
    repeats: int = 1
    shard: str | None = None
    stop: str | None = None
    """Either "precision" or "gate"."""
    batch: bool = False
    workers: int | None = None
    cap: float | str | None = None
    priced: bool = False
    moved: bool = False
    """Whether a flag names another address than the config does."""
    fault: str | None = None
    onset: int = 0
    """How many real requests are answered before the fault begins."""
    killed_at: int | None = None
    """The number of the request during which the process dies."""


@dataclass(frozen=True, repr=False)
class Merge(Step):
    sources: tuple = ("a", "b")
    out: str = "c"


@dataclass(frozen=True, repr=False)
class Copy(Step):
    source: str = "a"
    out: str = "b"


@dataclass(frozen=True, repr=False)
class Change(Step):
    """Switches a part of `Setup` to its other value."""

    part: str = "weights"


@dataclass(frozen=True, repr=False)
class FlipBit(Step):
    """In a folder's cache."""

    folder: str = "a"
    place: float = 0.5


def draw(seed):
    """A history. Each dwells on a few kinds of event, since one with a little of everything is mostly refusals."""
    rng = random.Random(seed)
    odds = {
        kind: rng.choice([0, 0, 0.3, 0.7])
        for kind in ("narrow", "repeat", "shard", "stop", "batch", "cap", "move", "fault", "kill", "merge", "change")
    }
    labels = rng.sample(LABELS, rng.choice([1, 1, 2, 3]))
    folders = FOLDERS[: 2 if odds["merge"] else 1]
    history = [Change(part) for part in ("python attacker", "hardness", "weights") if rng.random() < 0.25]
    for number in range(rng.randint(2, 4)):
        if number and rng.random() < odds["change"]:
            history.append(Change(rng.choice(["weights", "weights", "id", "code", "setting", "hardness"])))
        if number and rng.random() < 0.1:
            history.append(rng.choice([Copy(*rng.sample(FOLDERS, 2)), FlipBit(rng.choice(folders), rng.random())]))
        history.append(_launch(rng, odds, rng.choice(folders), labels))
        if number and rng.random() < odds["merge"]:
            history.append(Merge(tuple(rng.sample(FOLDERS, rng.choice([2, 2, 3]))), rng.choice(FOLDERS)))
            folders = FOLDERS
    return history


def _launch(rng, odds, folder, labels):
    def sometimes(kind, *choices):
        return rng.choice(choices) if rng.random() < odds[kind] else None

    stop = sometimes("stop", "precision", "gate", "gate")
    chosen = labels if rng.random() < 0.7 else rng.sample(labels, rng.randint(1, len(labels)))
    batch = not stop and "agent" not in chosen and bool(sometimes("batch", True))
    return Launch(
        folder,
        tuple(sorted(chosen)),
        instances=sometimes("narrow", tuple(sorted(rng.sample(range(10), rng.randint(2, 7))))),
        repeats=sometimes("repeat", 2) or 1,
        shard=None if stop else sometimes("shard", "1/2", "2/2"),
        stop=stop,
        batch=batch,
        workers=rng.choice([None, None, 1, 3]),
        cap=sometimes("cap", 0.3, 0.6, 1.2, "none"),
        priced=batch or bool(sometimes("cap", True)),
        moved=bool(sometimes("move", True)),
        fault=None if batch else sometimes("fault", *FAULTS),
        onset=rng.choice([0, 0, 2, 6]),
        killed_at=sometimes("kill", rng.randint(1, 20)),
    )


def simpler(history):
    """Each history that lacks one step, or one setting of a launch."""
    for place in range(len(history)):
        yield history[:place] + history[place + 1 :]
    for place, step in enumerate(history):
        for field in step.changed() if isinstance(step, Launch) else ():
            if not (field.name == "priced" and step.batch):
                yield [*history[:place], replace(step, **{field.name: field.default}), *history[place + 1 :]]
