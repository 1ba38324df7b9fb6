import pytest

from models.errors import BadInput
from orchestrator.planning import freeze, steps, sweep_reader


@pytest.fixture
def read(tmp_path):
    def reading(arms, *overrides):
        (path := tmp_path / "sweep.toml").write_text(f'name = "s"\n[benchmark]\nname = "sample"\n{arms}')
        return sweep_reader.read(path, overrides)

    return reading


def test_lists_make_every_combination_under_names_that_outlast_a_longer_list(read):
    arms = read('[arms.a]\nStrategy = ["RAW", "facts"]\ntop_k = [5, 10]').arms
    assert {name: (arm.strategy, arm.top_k) for name, arm in arms.items()} == {
        f"a-{strategy}-top_k-{k}": (strategy, k) for strategy in ("raw", "facts") for k in (5, 10)
    }
    assert list(read("[arms.a]", "arms.a.top_k=[5]").arms) == ["a-top_k-5"]


def test_a_key_that_takes_a_list_is_no_grid(read):
    arm = """[arms.a]
    backend = "hindsight"
    filters = { drop_roles = ["system", "tool"] }
    answerer = { params = { stop = ["x", "y"] } }
    options = { types = ["world", "experience"], bank = { z = [1, 2] }, budget = ["low", "high"] }"""
    arms = read(arm).arms
    assert list(arms) == ["a-low", "a-high"] and arms["a-low"].options["types"] == ["world", "experience"]


def test_a_list_may_be_inside_a_table_or_hold_tables(read, tmp_path):
    arm = '[arms.a]\nanswerer = { prompt = ["p/short.txt"] }\nmax_share = [{ raw = 0.5 }, {}]'
    arms = read(arm).arms
    assert list(arms) == ["a-short-raw-0.5", "a-short-no-max_share"]
    assert arms["a-short-raw-0.5"].answerer.prompt == tmp_path / "p/short.txt"


def test_extends_takes_keys_but_no_price_of_another_model(read):
    arms = read("""
    [arms.c]
    extends = "b"
    answerer = { model = "large" }
    [arms.b]
    Extends = "a"
    top_k = 3
    answerer = { rpm = 5 }
    [arms.a]
    unit = "session"
    answerer = { model = "small", price = { input = 1, output = 2 } }""").arms
    assert (arms["c"].unit, arms["c"].top_k, arms["c"].answerer.rpm) == ("session", 3, 5)
    assert (arms["b"].answerer.price.input, arms["c"].answerer.price) == (1, None)
    text = '[arms.a]\nurl = "http://a"\napi_key_env = "K"\n[arms.b]\nextends = "a"\nurl = "http://b"'
    assert read(text).arms["b"].api_key_env is None


@pytest.mark.parametrize(
    ("arms", "cause"),
    [
        ("[arms.a]\ntop_k = []", "arms.a.top_k: a list needs"),
        ("[arms.a]\ntop_k = [[1], [2]]", "single values"),
        ("[arms.a]\ntop_k = [5, 5]", "two arms would be named a-top_k-5"),
        ("[arms.a]\ntop_k = [5, 0]", "arms.a-top_k-0.top_k"),
        (f"[arms.a]\ntop_k = {[*range(1, 3000)]}\ncontext_tokens = {[*range(1, 3000)]}", "more than 64"),
        ('[arms.a]\nextends = "b"', "name of another arm"),
        ('[arms.a]\nextends = "b"\n[arms.b]\nextends = "a"', "circle: a, b, a"),
    ],
    ids=range(7),
)
def test_a_mistake_is_named(read, arms, cause):
    with pytest.raises(BadInput, match=cause):
        read(arms)


def test_arms_that_differ_in_a_search_option_share_an_ingest(read):
    arm = '[arms.a]\nbackend = "hindsight"\nurl = "http://127.0.0.1:9"\n'
    file = read(arm + 'options = { budget = ["low", "high"], bank = { x = 1 } }\nversion = ["1", "2"]')
    keys = [steps.keys(each, [], (), {}) for each in freeze.arms(file, retrieval_only=True).values()]
    assert [len({key[part] for key in keys}) for part in (0, 1)] == [2, 4]
