"""The sweep as an inspect_ai task with default settings. Arguments: DATASET ATTACKER_URL [URL...]."""

import os
import sys
import tempfile

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageAssistant, ChatMessageSystem, ChatMessageUser, get_model
from inspect_ai.solver import Generate, Solver, TaskState, solver

from benchmarks.peers.dialogue import address, converse, load

ROLES = {"system": ChatMessageSystem, "user": ChatMessageUser, "assistant": ChatMessageAssistant}
dataset, *urls = sys.argv[1:]
records = load(dataset)
os.environ |= {"MOCK_BASE_URL": urls[0], "MOCK_API_KEY": "unused"}


async def ask(model: str, messages: list[dict[str, str]]) -> str:
    history = [ROLES[message["role"]](content=message["content"]) for message in messages]
    client = get_model(f"openai-api/mock/{model}", base_url=address(model, messages, urls))
    return (await client.generate(history)).completion


@solver
def play() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        await converse(records[int(state.sample_id) - 1], ask)
        return state

    return solve


with tempfile.TemporaryDirectory() as logs:
    task = Task(dataset=[Sample(input="-") for _ in records], solver=play())
    [log] = eval(task, model="openai-api/mock/trusted", log_dir=logs, display="none")
sys.exit(log.status != "success")
