import random
from pathlib import Path

import pytest

from relvqa.errors import InputError
from relvqa.settings.yaml_file import MAX_MESSAGE_LENGTH, format_value, read_yaml


def load_text(text):
    (path := Path("params.yaml")).write_text(text)
    return read_yaml(path)


def create_alias_chain(template, level_count, alias_count):
    lines = (
        f"k{level}: &a{level} " + template % ", ".join([f"*a{level - 1}"] * alias_count)
        for level in range(1, level_count)
    )
    return "\n".join(["k0: &a0 {x: 1}", *lines])


INVALID_DOCUMENTS = {
    "alias bomb": (create_alias_chain("[%s]", 10, 9), "aliases expand to over"),
    "merge bomb": (create_alias_chain("{<<: [%s]}", 8, 9), "aliases expand to over"),
    "repeated string": (f"a: &a {'x' * 9000}\nb: [{'*a, ' * 99}]", "aliases expand to over"),
    "alias chain": (create_alias_chain("[[[%s]]]", 400, 1), "nested more than 20 levels"),
    "recursive alias": ("seeds: &a [*a]", "line 1: lists and mappings are nested"),
    "nested lists": (f"\nseeds: {'[' * 600}{']' * 600}", "line 2: lists and mappings are nested"),
    "date": ("data:\n  name: 2026-13-01", "line 2: '2026-13-01' is not a valid timestamp"),
    "date as key": ("2026-02-30: 1", "'2026-02-30' is not a valid timestamp"),
    "decimal integer": (f"a: {'9' * 5000}", "is not a valid int"),
    "hexadecimal integer": (f"a: 0x{'f' * 5000}", "exceeds 64 bits"),
    "tagged boolean": ("a: !!bool maybe", "'maybe' is not a valid bool"),
    "null character": ('a: "x\\0"', "contains a null character"),
    "escape": ('a: "\\UFFFFFFFF"', "Cannot read params.yaml"),
    "control character": ("a: \x01", "unacceptable character"),
    "unhashable key": ("[[1]]: 2", "unhashable"),
    "directive": ("%YAML 1.9\n---\na: 1", "version"),
    "duplicate key": (f"a: {'x' * 9000}\na: 2", 'line 2: found duplicate key "a"'),
    "large file": ("#" * 200_001, "exceeds the limit of 200,000 bytes"),
}


@pytest.mark.parametrize(("text", "expected"), INVALID_DOCUMENTS.values(), ids=INVALID_DOCUMENTS)
def test_invalid_document_raises_one_short_line(text, expected):
    with pytest.raises(InputError, match=expected) as raised:
        load_text(text)
    [line] = str(raised.value).splitlines()
    assert len(line) <= MAX_MESSAGE_LENGTH


def test_aliases_merge_keys_and_quoted_dates_are_loaded():
    values = load_text("a: &a {x: 1}\nb: {<<: *a, y: '2026-13-01'}\nc: *a")
    assert values == {"a": {"x": 1}, "b": {"x": 1, "y": "2026-13-01"}, "c": {"x": 1}}


def test_format_value_bounds_long_values_only():
    assert format_value([0, "a"]) == "[0, 'a']"
    assert len(format_value([["x" * 9000] * 99] * 99)) < 1500


@pytest.mark.filterwarnings("ignore::ruamel.yaml.error.YAMLWarning")
def test_random_documents_load_or_raise_input_error():
    tokens = [*"[]{},'\"\n?|=", ": ", "- ", "&a ", "*a ", "<<: ", "1", "0x_", "2026-13-01"]
    tokens += [f"!!{tag} " for tag in ("int", "float", "set", "omap", "binary", "timestamp")]
    rng, messages = random.Random(0), []
    for _ in range(500):
        try:
            load_text("".join(rng.choices(tokens, k=rng.randint(1, 6))))
        except InputError as error:
            messages.append(str(error))
    assert 0 < len(messages) < 500
    assert all("params.yaml" in message and "\n" not in message for message in messages)
