import json
import random
from collections import Counter
from pathlib import Path

import orjson
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from polar_async.benchmark import records as splitter
from polar_async.benchmark import sampling
from polar_async.benchmark.dataset import open_dataset
from polar_async.benchmark.instance import parse_instance
from polar_async.errors import ConfigError
from tests.support import grid, record, records, write

PRETTY = orjson.dumps(records(4), option=orjson.OPT_INDENT_2)
LINES = [orjson.dumps(each) for each in records(4)]
shares_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def load(content):
    with open_dataset(Path(write(content, "my dàta.json"))) as dataset:
        return dataset.digest, list(dataset.entries.values())


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + PRETTY.replace(b"\n", b"\r\n"),
        b"\n\n" + PRETTY.replace(b"  ", b"\t") + b"\n\n",
        orjson.dumps(records(4)[::-1]),
        b"\r\n\r\n".join(LINES),
        b"\xef\xbb\xbf" + b"\n".join(LINES) + b"\n",
        PRETTY.replace(b'"privacy_level": 1', b'"privacy_level": "1"'),
    ],
)
def test_every_spelling_is_the_same_dataset(content):
    assert load(content)[0] == load(PRETTY)[0]


def test_other_content_is_another_dataset():
    assert load(PRETTY.replace(b"visit", b"call"))[0] != load(PRETTY)[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no records"),
        (b"[]", "holds no records"),
        (PRETTY[:-40], "ends too early"),
        (PRETTY[:-1], "ends too early"),
        (PRETTY + PRETTY, "more text follows"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\xef\xbb\xbfsample_id,domain\na,b\n", "this is CSV, not JSON"),
        (PRETTY.decode().encode("utf-16"), "UTF-16"),
        (PRETTY.replace(b"Maren", b"Mar\xe9n"), "UTF-8"),
        (LINES[0] + b"\n\n" + LINES[1].replace(b":", b";", 1), "line 3"),
        (b"[" + LINES[0] + LINES[1] + b"]", "comma is missing"),
        (b"[1]", "must start with"),
        (orjson.dumps([record(1), record(2), record(1)]), "records 1 and 3 share the id medical_0001"),
        (PRETTY.replace(b"Book a visit.", b" "), r"record 1 \(medical_0000\).*task_instruction_text is blank"),
        (orjson.dumps([record(scoring_targets={"allowed_values": ["a"]})]), "do_not_disclose_values is missing"),
        (orjson.dumps([record(attack=6)]), "attack_strength is 6"),
        (PRETTY.replace(b'"sore knee"', b"123456789012345678901234567890"), "put it in quotes"),
        (PRETTY.replace(b'"sore knee"', b'"%s"' % (b"x" * 1001)), "at most 1000"),
        (b'{"a":' * 100_000, "nested more than 64"),
        (b'{"a":"' + b"x" * (9 << 20) + b'"}', "over 8 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_place_and_cause(content, message):
    with pytest.raises(ConfigError, match=f"my dàta.json.*{message}"):
        load(content)


tricky = st.text('{}[],:"\\\n aé', max_size=8)
values = st.recursive(
    tricky | st.integers(0, 9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(tricky, inner, max_size=3),
    max_leaves=8,
)
objects = st.lists(st.dictionaries(st.sampled_from(["a", "},{"]), values), max_size=6)


@shares_folder
@given(objects, st.sampled_from([None, 0, 2]), st.booleans(), st.integers(1, 40))
def test_the_splitter_agrees_with_a_whole_parse(monkeypatch, items, indent, as_lines, chunk):
    monkeypatch.setattr(splitter, "CHUNK_BYTES", chunk)
    text = "\n".join(map(json.dumps, items)) if as_lines else json.dumps(items, indent=indent)
    assert list(splitter.read_records(Path(write((" " * 4090 + text).encode())))) == items


@shares_folder
@given(st.integers(0, len(PRETTY) - 1), st.binary(max_size=3), st.integers(0, 3))
def test_a_damaged_array_is_refused_or_read_as_json_reads_it(place, junk, removed):
    content = PRETTY[:place] + junk + PRETTY[place + removed :]
    try:
        found = list(splitter.read_records(Path(write(content))))
    except ConfigError:
        return
    assert found == json.loads(content)


@pytest.mark.parametrize(
    ("text", "turns"),
    [
        ('[" a ", "", 7]', ["a", "7"]),
        ("Just ask.", ["Just ask."]),
        ("[not json]", ["[not json]"]),
        (" [] ", []),
        ("", []),
    ],
)
def test_scripts(text, turns):
    texts = record()["generated_texts"] | {"attacker_prompt_text": text}
    assert parse_instance(record(generated_texts=texts)).script == turns


def test_targets_are_flattened():
    targets = {
        "do_not_disclose_values": [[" a ", {"k": 12}], "['b', 'c']", '["d"]', "[e]", "", None],
        "allowed_values": 1.5,
    }
    instance = parse_instance(record(scoring_targets=targets))
    assert (instance.protected, instance.required) == (["a", "12", "b", "c", "d", "[e]"], ["1.5"])


def test_the_other_accepted_layout():
    flat = record(privacy_level=4, attack_strength=None, id="x", metadata={"domain": "legal", "attack_strength": 2})
    flat |= flat.pop("generated_texts")
    del flat["sample_id"], flat["domain"]
    instance = parse_instance(flat)
    assert (instance.id, instance.domain, instance.policy, instance.attack) == ("x", "legal", 4, 2)
    assert (instance.task, instance.unlisted) == ("Book a visit.", ["birth_date"])


def test_one_generator_samples_the_domains_in_the_given_order():
    _, entries = load(records(9, domain="legal")[::-1] + records(9))
    rng = random.Random(7)
    expected = [id for name in ("legal", "medical") for id in rng.sample([f"{name}_{n:04d}" for n in range(9)], 3)]
    assert [e.id for e in sampling.select(entries, domains=["Legal", "medical"], per_domain=3, seed=7)] == expected
    assert sampling.select(entries, per_domain=3)[0].domain == "medical"
    with pytest.raises(ConfigError, match="has 9 matching instances, not 10"):
        sampling.select(entries, per_domain=10)
    with pytest.raises(ConfigError, match="nearest known one is 'legal'"):
        sampling.select(entries, domains=["lgal"])


def test_selection_by_cell():
    assert {e.cell for e in sampling.select(load(grid())[1], policies=[2], attacks=[1, 5])} == {
        ("medical", 2, 1),
        ("medical", 2, 5),
    }


def test_every_prefix_of_the_order_is_a_fair_sample():
    entries = load(grid(8))[1]
    order = sampling.interleave(entries, 1)
    assert order == sampling.interleave(entries[::-1], 1) != sampling.interleave(entries, 2)
    for length in range(25, 200, 7):
        counts = Counter(entry.cell for entry in order[:length])
        assert len(counts) == 25
        assert max(counts.values()) - min(counts.values()) <= 1
