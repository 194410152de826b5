import json
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from risk_pipeline.errors import UserError
from risk_pipeline.workflow.document import Document
from risk_pipeline.workflow.json_schema import json_schema
from risk_pipeline.workflow.load import load, parse
from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.values import format_duration, parse_days, parse_duration, parse_months

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "workflows").rglob("*.yaml"))
BASE = "recipe: fraud\ntable: a.csv\nlabel: {column: y, known_after: 7d}\n"
TIMED = BASE + "time: t\nmonths: 2024-01..\n"
fuzz = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "entites: {}", "f.yaml, line 4: entites: unknown key. Did you mean 'entities'?"),
        (BASE + "split:\n  warmup: 3d", "line 5: split.warmup: unknown key. Did you mean 'warm_up'?"),
        (BASE + "models: {xgboost: {dept: 3}}", "models.xgboost.dept: unknown key. Did you mean 'depth'?"),
        (BASE + "selection: [corelation]", "no kind 'corelation'. Did you mean 'correlation'?"),
        (BASE + "store: s3://lake/risk", "line 4: store: write the path of a folder on this machine"),
        (BASE + "model: xgbost", "no model 'xgbost'. Did you mean 'xgboost'?"),
        (BASE.replace("fraud", "fruad"), "line 1: recipe: 'fruad' is not a choice. Did you mean 'fraud'?"),
        (BASE + "time: t", "months: this key is needed with `time`"),
        (TIMED.replace(", known_after: 7d", ""), "label.known_after: this key is needed"),
        (TIMED.replace("7d", "12M"), "known_after: '12M' could be months or minutes. Write 365d or 12min"),
        (TIMED + "split: {gap: 6m}", "split.gap: '6m' could be months or minutes"),
        ((BASE + "id: 客户号").encode("gbk"), "Save it as UTF-8"),
        (TIMED.replace("7d", "7"), "'7' is not a duration"),
        (TIMED + "split: {train: 2024-01-01..2024-02-30}", "names a date that does not exist"),
        (TIMED + "split: {train: 2024-01-01..2024-03-01, test: 2024-02-01..2024-04-01}", "must come before"),
        (BASE + "split: {gap: 3d}", "split.gap: this needs `time`"),
        (BASE + "table: b.csv", "the key on line 4 is repeated"),
        (BASE + "\tid: a", "line 4: not valid YAML"),
        (BASE + "id: " + "[" * 1000 + "]" * 1000, "nests more than 20 levels"),
        (BASE + "id: &a [*a]", "aliases expand past"),
        (BASE + "id: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (BASE + "#" * 1_000_001, "the limit for a workflow file"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(text, message):
    with pytest.raises(UserError) as error:
        parse(text, "f.yaml")
    assert message in str(error.value)
    assert str(error.value).startswith("f.yaml")


def test_values_stay_as_they_were_typed():
    label = parse("recipe: fraud\ntable: a.csv\nlabel: {column: 2024, bad: [no, 007, 12:30, true]}").label
    assert (label.column, label.bad) == ("2024", ["no", "007", "12:30", "1"])


def test_a_file_overrides_any_part_of_its_recipe():
    workflow = parse(BASE + "models: {no_history: false, xgboost: {depth: 3}, card: {}}\nselection: [correlation]")
    assert list(workflow.models) == ["xgboost", "card"]
    assert workflow.models["xgboost"].depth == 3
    assert list(workflow.selection) == ["usable", "leaks", "correlation"]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_load_and_fit_the_json_schema(path):
    assert load(path).recipe == yaml.safe_load(path.read_text())["recipe"]
    jsonschema.validate(Document(path.read_bytes(), path.name).data, json_schema())


def test_the_json_schema_is_shipped_and_refuses_unknown_keys():
    assert json.loads((ROOT / "workflow.schema.json").read_text()) == json_schema()
    for mistake in ("entites: {}", "models: {xgboost: {dept: 3}}", "selection: [corelation]"):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(BASE + mistake), json_schema())


@fuzz
@given(st.integers(0, 10**9))
def test_a_duration_survives_printing(seconds):
    assert parse_duration(format_duration(timedelta(seconds=seconds))).total_seconds() == seconds


@fuzz
@given(st.text("0123456789-. dhw²", max_size=25) | st.from_regex(r"\d{4}-\d\d?(-\d\d?)?\.\.\d{4}-\d\d?(-\d\d?)?"))
def test_any_range_or_duration_parses_or_is_refused_plainly(text):
    for parser in (parse_duration, parse_days, parse_months):
        try:
            parser(text)
        except ValueError as error:
            assert str(error).startswith(f"'{text}'")


words = st.sampled_from(
    ["kind", "column", "table", "key", "xgboost", "card", "leaks", "7d", "a", "", "columns_from", "train"]
)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)


@fuzz
@given(
    st.dictionaries(st.sampled_from(list(Workflow.model_fields)), anything, max_size=2),
    st.binary(max_size=4),
    st.integers(0, 400),
)
def test_any_file_loads_or_is_refused_plainly(overrides, noise, place):
    text = yaml.safe_dump(yaml.safe_load(TIMED) | overrides).encode()
    for each in (text, text[:place] + noise + text[place:]):
        with suppress(UserError):
            assert isinstance(parse(each), Workflow)
