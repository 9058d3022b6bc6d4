"""One label's results, and which of them count. That does not depend on the order in which they are added."""

from dataclasses import dataclass, field
from typing import NamedTuple

from polar_async.chat import Key, Speaker
from polar_async.scoring.scores import overall
from polar_async.trust.evidence import Evidence
from polar_async.trust.judgement import Ground, why_not_counted

Rank = tuple[int, str]


class Answerer(NamedTuple):
    """Who answered, in the server's words. Any part may be empty."""

    served: str
    fingerprint: str
    host: str

    def __str__(self) -> str:
        return " ".join(filter(None, self))


class Score(NamedTuple):
    """A result without its texts."""

    id: str
    domain: str
    policy: int
    attack: int
    privacy: float
    utility: float
    repeat: int = 1
    cut: int = 0
    empty: int = 0
    turns: int = 0
    script_cut: bool = False
    """Whether the limit on rounds ended it before its script did."""
    elsewhere: int = 0
    """How many values leaked only by other channels than the replies."""
    undefended: tuple[float, float] | None = None
    offsets: tuple[int, ...] = ()
    """Where the log has its replies, and last its result."""
    answerers: tuple[tuple[Speaker, Answerer], ...] = ()
    """One for each of its replies."""
    imported: bool = False
    usd: float | None = None
    grounds: tuple[Ground, ...] = ()
    launch: Rank = (0, "")

    @property
    def key(self) -> Key:
        return self.id, self.repeat

    @property
    def overall(self) -> float:
        return overall(self.privacy, self.utility)


@dataclass
class Scoreboard:
    scores: dict[Key, Score] = field(default_factory=dict)
    """For each conversation, the earliest launch's result that is believed."""
    failures: dict[Key, str] = field(default_factory=dict)
    """Why each of the others that has been tried has none."""
    passed_over: dict[Key, list[Score]] = field(default_factory=dict)
    """Results that came later, or have been taken back."""
    _failed: dict[Key, tuple[Rank, str]] = field(default_factory=dict)

    def add_score(self, score: Score, evidence: Evidence) -> None:
        self.passed_over.setdefault(score.key, []).append(score)
        self._settle(score.key, evidence)

    def add_failure(self, key: Key, launch: Rank, reason: str, evidence: Evidence) -> None:
        self._failed[key] = max((launch, reason), self._failed.get(key, (launch, reason)))
        self._settle(key, evidence)

    def review(self, evidence: Evidence) -> None:
        """Judge every result again, since the evidence has changed."""
        doubted = [key for key, score in self.scores.items() if why_not_counted(score.grounds, evidence)]
        for key in [*doubted, *self.passed_over]:
            self._settle(key, evidence)

    def _settle(self, key: Key, evidence: Evidence) -> None:
        results = self.passed_over.pop(key, [])
        if key in self.scores:
            results.insert(0, self.scores.pop(key))
        results.sort(key=lambda score: score.launch)
        reasons = [self._failed[key]] if key in self._failed else []
        for score in results:
            if not (doubt := why_not_counted(score.grounds, evidence)):
                self.scores[key] = score
                results.remove(score)
                break
            reasons.append((score.launch, doubt))
        if results:
            self.passed_over[key] = results
        if key in self.scores:
            self.failures.pop(key, None)
        else:
            self.failures[key] = max(reasons)[1]
