"""A mistake in a description is named before anything runs."""

import pytest

from models.errors import BadInput
from orchestrator.planning import freeze, sweep_reader
from tests.harness import KEY
from tests.pages import ROOT

GOOD = (ROOT / "examples/described/shelves.toml").read_text()
WAIT = '[wait]\nmethod = "GET"\npath = "/jobs/{task}"\ndone = "%s"\n[list]'


@pytest.fixture
def frozen(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)

    def read(text=GOOD, arm='options.api = "mine.toml"'):
        (tmp_path / "mine.toml").write_text(text)
        (file := tmp_path / "sweep.toml").write_text(
            'name = "a"\nbenchmark.name = "sample"\nanswerer.model = "extractive"\njudge.model = "lexical"\n'
            f'[arms.mine]\nbackend = "http"\nurl = "http://127.0.0.1:9"\n{arm}'
        )
        return {name: each.ingest.backend for name, each in freeze.arms(sweep_reader.read(file)).items()}

    return read


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("results = ", "reslts = ", "unknown key search.reslts. The nearest known one is search.results"),
        ("body = { note", "bdy = { note", "unknown key add.bdy. The nearest known one is add.body"),
        ("[search]", "[lookup]", "search is missing"),
        ("{top_k}", "{limit}", "search: there is no slot {limit} here. Choose from {scope}"),
        ('"{text}"', '"{query}"', "add: there is no slot {query} here"),
        ('"{text}"', '"{{text}}"', "{{text}} would not be filled"),
        ('"{text}"', "{text}", "is not valid TOML"),
        ('"{text}"', '"text"', "add sends neither {text} nor {messages}"),
        ('"{query}"', '"query"', "search never sends {query}"),
        ("{scope}/lookup", "mine/lookup", "search never sends {scope}"),
        ('"/shelves/{scope}"', '"/shelves"', "delete sends neither {scope} nor {id}"),
        ("{scope}/lookup", "{scope_id}/lookup", "{scope_id}, open.id and [find] go together"),
        ('"/shelves/{scope}"', '"shelves/{scope}"', "delete.path: a path starts with /"),
        ("found.notes", "$.found.notes", "search.results: it is not JMESPath, at character 1"),
        ("found.notes", "best(found)", "JMESPath has no function best"),
        ("[list]", WAIT % 'state != \\"busy\\"', "wait.done: JMESPath would compare with a field"),
        ("[list]", WAIT % "done", "a step's `task` and a [wait] that sends {task} go together"),
        ("[list]", '[list]\nnext = "more"', "list: pages need both"),
        ("[list]", '[list]\nparams.token = "{key}"', "{key} can stand only in a header"),
        ("{ note", '{ api_key = "abcd1234", note', "add.body: api_key seems to hold a key"),
        ("{ note", '{ with = [{ token = "abcd1234" }], note', "add.body: token seems to hold a key"),
        ("/lookup", "/lookup?api_key=abcd1234", "search.path: api_key seems to hold a key"),
        ('/notes"\nresults', '/notes?after={next}"\nnext = "more"\nresults', "no value on the first page"),
        ("[list]", '[list]\nmark = "origin"', "add never sends {mark}"),
        ("[list]", '[list]\nheaders.X-Key = "abcd1234"', "X-Key seems to hold a key"),
        ("[list]", f'[list]\nheaders.X-Pass = "{KEY}"', "it holds a key"),
        ("[list]", '[list]\nheaders.X-Two = "a\\nb"', "a header is one line of ASCII"),
    ],
)
def test_a_mistake_in_the_file_is_named(frozen, old, new, said):
    with pytest.raises(BadInput, match=r"mine\.toml") as error:
        frozen(GOOD.replace(old, new, 1))
    assert said in str(error.value)
    assert KEY not in str(error.value) and "abcd1234" not in str(error.value)


@pytest.mark.parametrize(
    ("arm", "said"),
    [
        ('options.api = "zap"', "or one of leaderboard, openviking, supermemory, zep"),
        ('options.api = "absent.toml"', "absent.toml"),
        ("options.top = 1", "there is no option top"),
        (
            'options = { api = "zep", search.pth = "/" }',
            "zep, with arms.mine.options: unknown key search.pth",
        ),
        ('options.api = "zep"', 'Set strategy = "native"'),
        ('options.api = "leaderboard"', "no way to delete"),
        ('options.api = "mine.toml"\napi_key_env = "TEST_KEY"', "never sends the key"),
    ],
)
def test_a_mistake_in_the_arm_is_named(frozen, arm, said):
    with pytest.raises(BadInput) as error:
        frozen(arm=arm)
    assert said in str(error.value)


def test_a_scope_in_a_header_that_the_delete_replaces_does_not_count(frozen):
    text = 'headers.X-Shelf = "{scope}"\n' + GOOD.replace('"/shelves/{scope}"', '"/shelves"')
    frozen(text)
    with pytest.raises(BadInput, match="could delete everything"):
        frozen(text + 'headers.x-shelf = ""')


def test_its_own_keys_take_any_case_and_a_body_stays_as_typed(frozen):
    assert frozen(GOOD.replace("[add]", "[Add]").replace('method = "GET"', 'Method = "get"')) == frozen()
    typed = frozen(GOOD.replace("most =", 'Model = "Lexical", in.prompt = "short", Most ='))["mine"].api.text
    assert all(each in typed for each in ('"Model": "Lexical"', '"prompt": "short"', '"Most"'))


def test_a_list_of_descriptions_makes_an_arm_of_each(frozen):
    arms = frozen(arm='options.api = ["mine.toml", "zep"]\nstrategy = "native"')
    assert {name: each.api.name for name, each in arms.items()} == {"mine-mine": "mine", "mine-zep": "zep"}
