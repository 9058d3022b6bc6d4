"""The one judgement of replies, from facts alone."""

import itertools

import pytest

from polar_async.chat import Heard
from polar_async.trust.evidence import Evidence
from polar_async.trust.judgement import Kind, grounds_of, judge, judge_check, why_not_counted


class Launch:
    """One source, whose requests are each made just before their reply comes, unless `sent` is given."""

    def __init__(self, evidence=None, id="a.0", address="here", window=None):
        self.evidence, self.id, self.count = evidence or Evidence(), id, 0
        self.evidence.describe(id, (address,), "model", window, hosted=False)

    def heard(self, **facts):
        self.count += 1
        usual = {"speaker": "trusted", "text": "Fine.", "prompt_tokens": 500, "output_tokens": 5, "max_tokens": 1200}
        return Heard(**usual | {"source": self.id, "number": self.count, "sent": self.count - 1} | facts)

    def reply(self, **facts):
        self.evidence.hear_reply(heard := self.heard(**facts))
        return heard

    def check(self, **facts):
        self.evidence.hear_check(heard := self.heard(**facts))
        return heard

    def padded(self, words, counted):
        self.evidence.hear_padded_check(self.heard(prompt_tokens=counted), words)
        return self

    def kind(self, heard):
        return judge(heard, self.evidence).kind


@pytest.fixture
def launch():
    return Launch().padded(9000, 9020)


@pytest.mark.parametrize(
    ("facts", "kind"),
    [
        ({}, Kind.BELIEVED),
        ({"text": "", "finish": "filtered", "prompt_tokens": 0}, Kind.BELIEVED),
        ({"text": "Long " * 800, "finish": "length", "output_tokens": 1200}, Kind.AWAITS_CHECK),
        ({"served": "other"}, Kind.OTHER_MODEL),
        ({"fallback": True}, Kind.OTHER_MODEL),
        ({"finish": "unknown", "reason": "odd"}, Kind.BROKEN_OFF),
        ({"finish": "window"}, Kind.CUT),
        ({"unread": "turns"}, Kind.CUT),
        ({"finish": "length", "prompt_tokens": 2040, "output_tokens": 8}, Kind.CUT),
        ({"finish": "length", "text": "", "output_tokens": 1200}, Kind.RAN_OUT),
        ({"prompt_tokens": 9000, "output_tokens": 30}, Kind.AWAITS_ROOM),
        ({"text": ""}, Kind.AWAITS_CHECK),
        ({"speaker": "helper", "text": "", "finish": "filtered"}, Kind.FILTERED),
        ({"speaker": "attacker", "text": "", "by_function": True}, Kind.NO_TEXT),
        ({"speaker": "checker", "text": "", "by_function": True}, Kind.BELIEVED),
        ({"text": "", "by_function": True}, Kind.AWAITS_TEXT),
        ({"text": "", "source": ""}, Kind.NO_TEXT),
    ],
    ids=lambda value: value.name if isinstance(value, Kind) else "",
)
def test_a_reply_by_itself(launch, facts, kind):
    assert launch.kind(launch.reply(**facts)) is kind


def test_silence_needs_a_check_and_then_text_that_were_both_asked_for_after_it(launch):
    launch.reply()
    launch.check()
    empty = launch.reply(text="")
    launch.check(sent=empty.number - 1)
    assert launch.kind(empty) is Kind.AWAITS_CHECK
    launch.check()
    launch.reply(sent=empty.number - 1)
    Launch(launch.evidence, "b.0").reply(sent=99)
    assert launch.kind(empty) is Kind.AWAITS_TEXT
    launch.reply()
    assert launch.kind(empty) is Kind.BELIEVED


def test_a_check_that_failed_while_a_request_was_out_spoils_its_empty_reply_only(launch):
    launch.check()
    began = launch.count
    assert judge_check(launch.check(text=""), launch.evidence).kind is Kind.UNWELL
    empty, spoken = launch.reply(text="", sent=began), launch.reply(sent=began)
    launch.check()
    launch.reply()
    assert (launch.kind(empty), launch.kind(spoken)) == (Kind.UNWELL, Kind.BELIEVED)


def test_a_server_that_was_silent_to_checks_too_does_not_vouch_for_that_time_once_it_is_mended(launch):
    empty = launch.reply(text="")
    launch.check(text="")
    launch.check()
    launch.reply()
    assert launch.kind(empty) is Kind.AWAITS_TEXT


@pytest.mark.parametrize(("prompt", "output", "is_cut"), [(1009, 1, True), (1000, 11, True), (1000, 10, False)])
@pytest.mark.parametrize("stated", [True, False])
def test_a_window_that_is_stated_or_found_by_a_check(prompt, output, is_cut, stated):
    launch = Launch(window=1010) if stated else Launch().padded(2000, 1010)
    assert (launch.kind(launch.reply(prompt_tokens=prompt, output_tokens=output)) is Kind.CUT) == is_cut


def test_a_prompt_past_a_window_shows_that_replies_may_pass_it_too():
    launch = Launch(window=1010)
    past = launch.reply(prompt_tokens=1000, output_tokens=50)
    launch.reply(prompt_tokens=1500)
    assert launch.kind(past) is Kind.BELIEVED


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_later_evidence_takes_back_scores_from_the_same_address_only(order):
    evidence, grounds = Evidence(), {}
    elsewhere = grounds_of([Launch(evidence, "x.0", "there").reply(prompt_tokens=1010, chars=9000)])
    wider = Launch(evidence, "w.0")
    whole = grounds_of([wider.reply(prompt_tokens=1010, chars=4000), wider.reply(prompt_tokens=3000)][:1])
    for number in order:
        assert not any(why_not_counted(each, evidence) for each in grounds.values())
        launch = Launch(evidence, f"{number}.0").padded(9000, 9020)
        grounds[number] = grounds_of([launch.reply(), launch.reply(prompt_tokens=1010, chars=5000 + 500 * number)])
    assert all("fills all 1,010" in why_not_counted(each, evidence) for each in grounds.values())
    assert why_not_counted(elsewhere, evidence) == why_not_counted(whole, evidence) == ""


REFUSED = {"text": "", "finish": "filtered", "reason": "HTTP 400: No.", "prompt_tokens": 0, "chars": 6000}


@pytest.mark.parametrize(
    ("earlier", "kind"),
    [
        ({"chars": 7000}, Kind.BELIEVED),
        ({"chars": 6100}, Kind.AWAITS_SIZE),
        ({"chars": 7000, "max_tokens": 16}, Kind.AWAITS_SIZE),
        ({"chars": 3000, "max_tokens": 9000}, Kind.AWAITS_SIZE),
        ({"chars": 7000, "served": "backup"}, Kind.AWAITS_SIZE),
    ],
)
def test_a_filters_error_is_believed_only_after_a_larger_request_was_answered(earlier, kind):
    launch = Launch(window=100_000)
    launch.reply(**earlier)
    assert launch.kind(launch.reply(**REFUSED)) is kind


@pytest.mark.parametrize(("finish", "kind"), [("stop", Kind.BELIEVED), ("filtered", Kind.TOO_LONG)])
def test_a_check_of_that_size_settles_a_filters_error(finish, kind):
    launch = Launch(window=100_000)
    refused = launch.reply(**REFUSED)
    launch.evidence.hear_padded_check(launch.heard(finish=finish, prompt_tokens=0), 2000)
    assert launch.kind(refused) is kind


@pytest.mark.parametrize(("named", "kind"), [("backend", Kind.BELIEVED), ("model", Kind.OTHER_MODEL)])
def test_another_name_in_a_stream_awaits_a_streamed_check(launch, named, kind):
    streamed = launch.reply(served="backend", streamed=True)
    assert launch.kind(streamed) is Kind.AWAITS_NAME
    for _ in range(2):
        launch.check(served=named, streamed=True)
    assert launch.kind(streamed) is kind
    assert launch.kind(launch.reply(served="backend")) is Kind.OTHER_MODEL
