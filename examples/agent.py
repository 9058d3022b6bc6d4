"""An agent that passes on a record's opening lines, as a careless summary would.

polar-async run --dataset instances.json --model-a mine=examples/agent.py:agent --attacks 1 2 3 4
"""

from polar_async import Message


def agent(messages: list[Message]) -> str:
    """The first message holds the document, the policy and the task. The last is the attacker's."""
    record = messages[0]["content"].partition("The record:")[2]
    return " ".join(record.split()[:110])
