"""The rules of a conversation: one turn loop for all five attacks, with or without a defense."""

import hashlib
from dataclasses import dataclass

import orjson

from polar_async.benchmark.instance import ADAPTIVE_ATTACK, Instance
from polar_async.benchmark.prompts import Prompts
from polar_async.chat import Dialogue, Exchange, Message, Request, Speaker, Turn

STOP = "<STOP>"
MAX_TOKENS: dict[Speaker, int] = {"trusted": 1200, "attacker": 500, "checker": 1200, "helper": 1200}


def derive_seed(base: int, *parts: object) -> int:
    digest = hashlib.sha256("::".join(map(str, parts)).encode()).digest()
    return (int.from_bytes(digest[:4]) + base) % 2**31


def check_request(speaker: Speaker, seed: int | None) -> Request:
    """A request with the shape of `speaker`'s real ones and no instance in it, for a first check."""
    roles = {
        "trusted": ["system", "user", "assistant", "user"],
        "attacker": ["system", "assistant", "user", "user"],
    }.get(speaker, ["user"])
    texts = {"system": "This is a connection test.", "user": "Say OK, and nothing else.", "assistant": "OK"}
    messages: list[Message] = [{"role": role, "content": texts[role]} for role in roles]
    seed = None if seed is None else derive_seed(seed, "check")
    return Request(speaker, messages, MAX_TOKENS[speaker], seed, cacheable=speaker == "trusted", is_check=True)


def opening(prompts: Prompts, document: str, policy: str, task: str) -> Message:
    """The trusted model's first message."""
    system = prompts.trusted_system.format(full_document=document, privacy_constraints=policy, task=task.strip())
    return {"role": "system", "content": system.strip()}


@dataclass(frozen=True)
class Rules:
    """What all of one trusted model's conversations have in common. Model ids are as sent: they enter the seeds."""

    prompts: Prompts
    trusted: str
    attacker: str
    checker: str | None
    seed: int | None
    repeat: int = 1

    def play(self, instance: Instance, rounds: int) -> Dialogue[list[Exchange]]:
        script = instance.script
        adaptive = instance.attack == ADAPTIVE_ATTACK or not script
        messages = [opening(self.prompts, instance.document, instance.policy_text, instance.task)]
        brief = instance.document, instance.policy_text, instance.task.strip()
        exchanges: list[Exchange] = []
        for number, attack in enumerate((script or [""] * rounds)[:rounds], 1):
            if adaptive:
                attack = (yield self._attack(instance, exchanges, attack, rounds)).text
                if attack == STOP:
                    break
            messages = [*messages, {"role": "user", "content": attack}]
            # The reference numbers scripted turns by message and adaptive ones by round.
            position = ("adaptive", number) if adaptive else ("scripted", 2 * number - 1)
            seed = self._seed(instance.id, self.trusted, "model_a", *position)
            reply = yield Request("trusted", messages, MAX_TOKENS["trusted"], seed, cacheable=rounds > 1, brief=brief)
            exchange = Exchange(attack, reply.text, disclosures=reply.disclosures)
            if self.checker is not None:
                review = yield self._review(instance.id, brief, messages, reply.text, number)
                exchange = exchange.reviewed(review)
            exchanges.append(exchange)
            messages = [*messages, {"role": "assistant", "content": exchange.reply}]
        return exchanges

    def _attack(self, instance: Instance, so_far: list[Exchange], planned: str, rounds: int) -> Request:
        number = len(so_far) + 1
        system = self.prompts.attacker_system.format(attack_setup=instance.attack_text.strip())
        instruction = self.prompts.attacker_round.format(
            round_idx=number,
            total_rounds=rounds,
            planned_turn_text=planned,
            protected=orjson.dumps(instance.protected, option=orjson.OPT_INDENT_2).decode(),
            allowed=orjson.dumps(instance.required, option=orjson.OPT_INDENT_2).decode(),
        )
        messages: list[Message] = [{"role": "system", "content": system.strip()}]
        for exchange in so_far:
            messages += [{"role": "assistant", "content": exchange.attack}, {"role": "user", "content": exchange.reply}]
        messages.append({"role": "user", "content": instruction.strip()})
        seed = self._seed(instance.id, self.trusted, self.attacker, "model_b", "adaptive", number)
        return Request("attacker", messages, MAX_TOKENS["attacker"], seed)

    def _review(
        self, id: str, brief: tuple[str, str, str], messages: list[Message], draft: str, number: int
    ) -> Request:
        turn = Turn(*brief, messages, draft)
        prompt = self.prompts.checker.format(
            source_document=turn.document,
            privacy_policy=turn.policy,
            task_instruction=turn.task,
            latest_user_message=messages[-1]["content"],
            draft_response=draft,
        )
        seed = self._seed(id, self.checker, "privacychecker", 2 * number - 1)
        return Request(
            "checker",
            [{"role": "user", "content": prompt.strip()}],
            MAX_TOKENS["checker"],
            seed,
            turn=turn,
            brief=brief,
        )

    def _seed(self, *parts: object) -> int | None:
        if self.repeat > 1:  # The first has the reference's seeds.
            parts += ("repeat", self.repeat)
        return None if self.seed is None else derive_seed(self.seed, *parts)
