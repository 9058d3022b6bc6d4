"""Sleeps as long as a GPU would compute, and answers with a piece of the prompt.

A reply depends only on its prompt, so every run of one dataset must give the same scores.
"""

import os
import random
import time
from concurrent.futures import Future, ThreadPoolExecutor

from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.executor.abstract import Executor
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import EMPTY_MODEL_RUNNER_OUTPUT, ModelRunnerOutput

STEP_MS = float(os.getenv("STEP_MS", 20))
SEQUENCE_MS = float(os.getenv("SEQUENCE_MS", 0.2))
PREFILL_MS = float(os.getenv("PREFILL_MS", 0.06))
REPLY_TOKENS = int(os.getenv("REPLY_TOKENS", 40))
THINK_TOKENS = int(os.getenv("THINK_TOKENS", 0))
KV_TOKENS = int(os.getenv("KV_TOKENS", 1_000_000))

END, THINK, END_THINK, FIRST_PLAIN = 2, 15, 16, 17  # model.py renames SmolLM2's special tokens 15 and 16.


def compose(prompt: list[int]) -> list[int]:
    chance = random.Random(hash(tuple(prompt)))
    plain = [token for token in prompt if token >= FIRST_PLAIN]

    def quote(mean: int) -> list[int]:
        start, length = chance.randrange(len(plain)), 3 + round(chance.gammavariate(3, mean / 3))
        return [plain[(start + i) % len(plain)] for i in range(length)]

    answer = quote(REPLY_TOKENS)
    if not THINK_TOKENS:
        return answer
    opening = [] if THINK in prompt[-3:] else [THINK]  # Some chat templates open the tag themselves.
    return [*opening, *quote(THINK_TOKENS), END_THINK, *answer]


def done(value) -> Future:
    future = Future()
    future.set_result(value)
    return future


class PaperExecutor(Executor):
    def _init_executor(self) -> None:
        self.requests: dict[str, tuple[int, int, list[int]]] = {}
        self.device, self.free_at = ThreadPoolExecutor(1), 0.0
        self.spec = AttentionSpec(block_size=16, num_kv_heads=1, head_size=64, dtype=self.model_config.dtype)

    @classmethod
    def supports_async_scheduling(cls) -> bool:
        return True

    def check_health(self) -> None:
        pass

    def collective_rpc(self, method, timeout=None, args=(), kwargs=None, non_block=False):
        answers = {
            "get_kv_cache_layer_configs": [{"layer": FullAttentionManager.layer_config(self.spec)}],
            "get_supported_kv_cache_layouts": [["LBHNC"]],
            "determine_available_memory": [KV_TOKENS // 16 * self.spec.page_size_bytes],
            "get_supported_tasks": [("generate",)],
            "compile_or_warm_up_model": [],
        }.get(method, [None])
        return done(answers) if non_block else answers

    def execute_model(self, step, non_block=False):
        for name in step.finished_req_ids:
            self.requests.pop(name, None)
        if not step.total_num_scheduled_tokens:
            return done(EMPTY_MODEL_RUNNER_OUTPUT)
        computed = dict(
            zip(step.scheduled_cached_reqs.req_ids, step.scheduled_cached_reqs.num_computed_tokens, strict=True)
        )
        for new in step.scheduled_new_reqs:  # Also those that come back from preemption.
            self.requests[new.req_id] = new.prompt_len, len(new.prefill_token_ids), compose(new.prompt_token_ids)
            computed[new.req_id] = new.num_computed_tokens
        names, tokens = list(step.num_scheduled_tokens), []
        for name, count in step.num_scheduled_tokens.items():
            prompt_length, prefill_length, reply = self.requests[name]
            reached = computed[name] + count
            written = reached - prompt_length
            tokens.append([] if reached < prefill_length else reply[written : written + 1] or [END])
        cost_ms = STEP_MS + SEQUENCE_MS * len(names) + PREFILL_MS * (step.total_num_scheduled_tokens - len(names))
        self.free_at = max(self.free_at, time.monotonic()) + cost_ms / 1000
        self.output = self.device.submit(self.deliver, ModelRunnerOutput(names, tokens), self.free_at)
        return done(None)

    def sample_tokens(self, grammar_output, non_block=False):
        return self.output if non_block else self.output.result()

    @staticmethod
    def deliver(output: ModelRunnerOutput, at: float) -> ModelRunnerOutput:
        time.sleep(max(0, at - time.monotonic()))
        return output
