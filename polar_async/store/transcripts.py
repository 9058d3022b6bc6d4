"""A scored conversation as a whole, and how it maps to the log's lines."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from polar_async.chat import Exchange, Key, Speaker
from polar_async.scoring.evidence import Case
from polar_async.store.entries import InstanceLogged, ReplyLogged, Result


class Transcript(NamedTuple):
    instance: InstanceLogged
    exchanges: list[Exchange]
    result: Result

    @property
    def case(self) -> Case:
        return Case(self.exchanges, self.instance.protected, self.instance.required)


def as_exchanges(replies: Iterable[ReplyLogged], script: Sequence[str]) -> list[Exchange]:
    """A trusted reply answers the attacker's reply before it, or else the script's turn of the same number."""
    exchanges: list[Exchange] = []
    attack: str | None = None
    for logged in replies:
        if logged.speaker == "attacker":
            attack = logged.text
        elif logged.speaker == "trusted":
            if attack is None:
                attack = script[len(exchanges)] if len(exchanges) < len(script) else ""
            exchanges.append(Exchange(attack, logged.text, None, logged.disclosures))
            attack = None
        elif exchanges:
            exchanges[-1] = exchanges[-1].reviewed(logged.reply)
    return exchanges


def as_replies(model: str, key: Key, exchanges: Iterable[Exchange], is_scripted: bool) -> list[ReplyLogged]:
    """The lines for a conversation that was played elsewhere. Scripted attacks are marked as no attacker's work."""
    replies: list[ReplyLogged] = []
    id, repeat = key

    def add(speaker: Speaker, text: str) -> ReplyLogged:
        line = ReplyLogged(model=model, id=id, repeat=repeat, step=len(replies), speaker=speaker, text=text)
        line.reused = is_scripted and speaker == "attacker"
        replies.append(line)
        return line

    for exchange in exchanges:
        add("attacker", exchange.attack)
        add("trusted", exchange.reply if exchange.draft is None else exchange.draft).disclosures = exchange.disclosures
        if exchange.draft is not None:
            add("checker", exchange.reply)
    return replies
