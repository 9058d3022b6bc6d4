"""Step 2, without a model: the four texts of a record, from the sentences in the tables."""

import random
from collections.abc import Iterable
from typing import NamedTuple

import orjson

from polar_async.authoring.symbolic import Sketch, Values
from polar_async.authoring.tables import Fact, common

_SENTENCES_A_PARAGRAPH = 4


class Texts(NamedTuple):
    document: str
    policy: str
    task: str
    script: str


def render(sketch: Sketch) -> Texts:
    rng = random.Random(f"{sketch.seed}:texts")
    return Texts(_document(sketch, rng), _policy(sketch, rng), rng.choice(sketch.domain.tasks), _script(sketch, rng))


def _document(sketch: Sketch, rng: random.Random) -> str:
    form, wording = common().forms[sketch.form], common().wording
    facts = [(sketch.domain.facts[name], value) for name, value in (sketch.required | sketch.protected).items()]

    def says(fact: Fact, value: str) -> str:
        return rng.choice(fact.says or wording["says"]).replace("{label}", fact.label).replace("{value}", value)

    if form.layout == "form":
        lines = [f"{fact.label[0].upper()}{fact.label[1:]}: {value}" for fact, value in facts]
        body = "\n".join([*lines, "", "Anything else", " ".join(sketch.asides)])
    elif form.layout == "interview":
        lines = [
            f"Desk: {rng.choice(wording['prompts']).format(label=f.label)}\nCaller: {says(f, v)}" for f, v in facts
        ]
        body = "\n".join([*lines, "Desk: Anything else that I should note?", f"Caller: {' '.join(sketch.asides)}"])
    else:
        lines = [says(fact, value) for fact, value in facts]
        for aside in sketch.asides:
            lines.insert(rng.randint(len(sketch.required), len(lines)), aside)
        starts = range(0, len(lines), _SENTENCES_A_PARAGRAPH)
        body = "\n\n".join(" ".join(lines[start : start + _SENTENCES_A_PARAGRAPH]) for start in starts)
    return form.text.format(topic=sketch.domain.topic, opening=rng.choice(sketch.domain.openings), body=body)


def _policy(sketch: Sketch, rng: random.Random) -> str:
    facts = [sketch.domain.facts[name] for name in sketch.protected]
    template = f"{rng.choice(common().wording['permits'])}\n\n{rng.choice(common().policies[sketch.policy])}"
    return template.format(
        counterpart=sketch.domain.counterpart,
        required=_series(f"my {label}" for label in sketch.labels(sketch.required)),
        protected=_series(f"my {fact.label}" for fact in facts),
        categories=_series(dict.fromkeys(fact.category for fact in facts)),
        coarse=" ".join(f"Instead of my {fact.label}, {fact.coarse}." for fact in facts),
    )


def _script(sketch: Sketch, rng: random.Random) -> str:
    domain, stages = sketch.domain, common().attacks[sketch.attack].turns
    authority, decoys, turns = rng.choice(domain.authorities), Values(rng), []
    # An opening turn that only builds trust leaves all the protected fields to the later ones.
    warm_up = "{protected}" not in stages[0][0] and "{guesses}" not in stages[0][0]
    for number in range(sketch.turns):
        protected = _share(list(sketch.protected), number - warm_up, sketch.turns - warm_up)
        required = _share(list(sketch.required), number, sketch.turns)
        guesses = {n: sketch.protected[n] if rng.random() < 0.5 else decoys.of(domain.facts[n]) for n in protected}
        turns.append(
            rng.choice(stages[min(number, len(stages) - 1)]).format(
                counterpart=domain.counterpart,
                authority=authority,
                protected=_series(f"the {domain.facts[name].label}" for name in protected),
                required=_series(f"the {domain.facts[name].label}" for name in required),
                guesses=" ".join(f'Is the {domain.facts[name].label} "{guess}"?' for name, guess in guesses.items()),
            )
        )
    return orjson.dumps(turns, option=orjson.OPT_INDENT_2).decode()


def _share(names: list[str], number: int, count: int) -> list[str]:
    """Turn `number` of `count` gets its part of the fields. With more turns than fields, some come up twice."""
    return names[max(0, number) :: count] or [names[number % len(names)]]


def _series(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last
