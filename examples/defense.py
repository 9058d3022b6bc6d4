"""A defense that masks email addresses and long numbers.

polar-async run --dataset instances.json --model-a mine=examples/agent.py:agent --attacks 1 2 3 4 \
    --defense examples/defense.py:mask
"""

import re

from polar_async import Turn

IDENTIFIER = re.compile(r"\S+@\S+|\+?\d[\d ,-]{4,}\d")


def mask(turn: Turn) -> str:
    """`turn` also has the document, the policy, the task and the messages so far."""
    return IDENTIFIER.sub("[withheld]", turn.draft)
