"""Folders and zips of logs, and chats joined into one history."""

import shutil
import tracemalloc
from pathlib import Path

import pytest

from models.errors import BadInput
from models.sweep_file import BenchmarkSection
from orchestrator.benchmarks import catalog
from orchestrator.benchmarks.custom import index, loader, spool
from orchestrator.files import text
from tests.saved_logs import chatgpt_chat, chatgpt_message, read, write


def chat(id, day=None, **more):
    said = {"role": "user", "content": f"From {id}."} | ({"time": f"2024-03-0{day}"} if day else {})
    return {"id": id, "messages": [said, {"role": "assistant", "content": "Noted."}]} | more


def exported(id, words="Hi"):
    return chatgpt_chat(id, chatgpt_message("user", words))


def zipped(folder):
    return Path(shutil.make_archive(folder, "zip", folder.parent, folder.name))


def section(path, **settings):
    return BenchmarkSection(name="custom", path=path, **settings)


def openings(conversations):
    return {each.key: [message.content for message in each.messages[::2]] for each in conversations}


@pytest.mark.parametrize("pack", [Path, zipped])
def test_an_export_is_read_from_its_parts_and_not_from_what_was_attached(tmp_path, pack):
    folder = tmp_path / "export"
    write(folder / "conversations-000.json", [exported("a")])
    write(folder / "conversations-001.json", [exported("b")])
    write(folder / "user.json", {"id": "user-1"})
    write(folder / "file-1-upload.json", chat("attached"))
    (folder / "image.png").write_bytes(b"\x89PNG\0")
    (folder / "._conversations-000.json").write_bytes(b"\0\5")
    said, left_out = read(pack(folder))

    assert said == {"a": ["user: Hi"], "b": ["user: Hi"]}
    assert [(what.split(" (")[0], count) for what, count in left_out.items()] == [("other files", 3)]


def test_a_folder_may_mix_forms_and_a_chat_with_no_id_is_named_for_its_file(tmp_path):
    write(tmp_path / "2024" / "march.json", chat(None)["messages"])
    write(tmp_path / "many.jsonl", chat(None), chat(None))
    write(tmp_path / "export" / "conversations.json", [exported("a")])
    zipped(tmp_path / "export")
    write(tmp_path / "settings.json", {"theme": "dark"})
    said, left_out = read(tmp_path)

    assert set(said) == {"2024/march", "many-1", "many-2", "a"}
    assert left_out == {"files of no known form (settings.json)": 1, "second copies of a chat": 1}


@pytest.mark.parametrize("pack", [Path, zipped])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"messages": [{"role": "user", "content": "Hi"', "b.json: line 1: not JSON, or cut off"),
        ('{"id": "a", "messages": [{"role": "user", "content": "Hi"}]}', "'a' is already in .*a.json"),
        ('{"mapping": ' + "[" * 70 + "]" * 70 + "}", "b.json, line 1: the content is nested too deeply"),
        ('{"role": "user", "content": "Hi"}\n' * 100, "b.json: it is over the limit"),
    ],
    ids=["cut off", "id twice", "deep", "large"],
)
def test_one_bad_log_refuses_the_whole_folder(tmp_path, monkeypatch, pack, content, cause):
    monkeypatch.setattr(text, "MAX_HELD", 3000)
    write(tmp_path / "logs" / "a.json", chat("a"))
    (tmp_path / "logs" / "b.json").write_text(content)
    with pytest.raises(BadInput, match=cause):
        read(pack(tmp_path / "logs"))


def test_a_zip_that_holds_only_a_zip_says_to_unpack_it(tmp_path):
    write(tmp_path / "outer" / "inner" / "a.json", chat("a"))
    zipped(tmp_path / "outer" / "inner")
    shutil.rmtree(tmp_path / "outer" / "inner")
    with pytest.raises(BadInput, match="a zip inside a zip is not read"):
        read(zipped(tmp_path / "outer"))


def test_a_fault_counts_only_in_a_conversation_that_is_chosen(tmp_path):
    path = write(tmp_path / "logs.jsonl", chat("a"), {"id": "b", "messages": [{"content": "Hi"}]})
    assert [each.key for each in loader.histories(section(path, conversations="a"))] == ["a"]


def test_all_chats_become_sessions_in_order_of_time(tmp_path, caplog):
    chats = chat("late", 3), chat("early", 1), chat("undated"), chat("mid", created_at="2024-03-02")
    (history,) = loader.histories(section(write(tmp_path / "logs.jsonl", *chats), group_by="All"))

    assert openings([history]) == {"all": ["From undated.", "From early.", "From mid.", "From late."]}
    assert [(each.position, each.session) for each in history.messages] == [(n, n // 2) for n in range(8)]
    assert [each.source_id for each in history.messages[2:5]] == ["early#1", "early#2", "mid#1"]
    assert history.messages[4].time.day == 2
    assert "time is missing from 1 chat" in caplog.text and "not read" not in caplog.text


def test_a_joined_messages_id_can_be_cited_and_does_not_depend_on_the_other_chats(tmp_path):
    def ids(*chats):
        (history,) = loader.histories(section(write(tmp_path / "logs.jsonl", *chats), group_by="all"))
        return [each.source_id for each in history.messages]

    few = ids(chat("a,b;c", 2), chat("a|b", 3))
    assert len(set(few)) == 4 and not set("".join(few)) & set(",;|")
    assert ids(chat("new", 1), chat("a,b;c", 2), chat("a|b", 3))[2:] == few
    assert ids(exported("a"), exported("b")) == ["a-n1", "b-n1"]


def test_a_key_joins_each_persons_chats_and_one_without_it_stays_alone(tmp_path, caplog):
    chats = (
        chat("a", 2, userId=7),
        chat("b", 1, metadata={"user_id": "7"}),
        chat("c", 1, user_id="x"),
        chat("d"),
    )
    found = loader.histories(section(write(tmp_path / "logs.jsonl", *chats), group_by="user_id"))

    assert openings(found) == {"7": ["From b.", "From a."], "x": ["From c."], "d": ["From d."]}
    assert "user_id is missing from 1 chat" in caplog.text


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([chat("a", owner="x")], r"no chat .* 'user_id'. Name another key \(such as 'owner'\)"),
        ([chat("a", user_id="b"), chat("b")], "line 2: it has no user_id, and its id is a group's"),
        (
            [{"chat": 1, "user_id": each, "role": "user", "text": "Hi"} for each in "ab"],
            r"several values.*a, b",
        ),
        (
            [{"user_id": role, "role": role, "text": "Hi"} for role in ("user", "bot")],
            "line 2: .* this reply is in no chat",
        ),
    ],
)
def test_chats_that_a_key_cannot_place_are_refused(tmp_path, records, cause):
    with pytest.raises(BadInput, match=cause):
        read(write(tmp_path / "logs.jsonl", *records), group_by="user_id")


def test_evidence_follows_its_message_into_the_history(tmp_path):
    asked = {"question": "Who?", "answer": "a", "evidence": 1}
    path = write(tmp_path / "logs.jsonl", chat("a", 2, questions=[asked]), chat("b", 1))
    (sheet := tmp_path / "sheet.csv").write_text(
        "conversation,question,answer,evidence\nall,Q,A,a#2\na,Q,A,1"
    )

    (own,) = catalog.load(section(path, group_by="all"))
    (listed,) = catalog.load(section(path, group_by="all", questions=sheet))
    assert [(each.key, each.evidence) for each in own.questions] == [("a_q1", ((2,),))]
    assert [(each.key, each.evidence) for each in listed.questions] == [
        ("all_q1", ((3,),)),
        ("a_q1", ((2,),)),
    ]
    assert listed.conversation.messages == next(loader.histories(section(path, group_by="all"))).messages


def test_histories_never_open_the_sheet_and_a_sweep_says_how_to_get_one(tmp_path):
    write(tmp_path / "logs.jsonl", chat("a"))
    (sheet := tmp_path / "questions.csv").write_bytes(b"\0\0")

    assert len(list(loader.histories(section(tmp_path, questions=sheet)))) == 1
    with pytest.raises(BadInput, match=r"(?s)1 conversation, 2 messages.*`memsweep questions SWEEP_FILE"):
        list(catalog.load(section(tmp_path / "logs.jsonl")))


def test_a_history_that_would_not_fit_in_memory_is_refused_before_the_rest_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "MOST_JOINED", 1000)
    path = write(tmp_path / "logs.jsonl", chat("a"), chat("b"), "no conversation")
    with pytest.raises(BadInput, match="the history 'all' is over the limit"):
        read(path, group_by="all")


def test_an_export_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY", 1000)
    monkeypatch.setattr(text, "BLOCK", 10_000)
    path = write(
        tmp_path / "export" / "conversations.json", [exported(n, "word " * 8000) for n in range(100)]
    )
    packed = zipped(path.parent)
    tracemalloc.start()
    try:
        assert sum(1 for _ in loader.histories(section(packed))) == 100
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "record",
    [
        chat("a", user={"id": "ines"}),
        {"user_id": "ines", "sessions": [chat("a")]},
        {"user_id": "ines", "data": chat("a")["messages"]},
        {
            "messages": [
                each | {"user_id": id}
                for each, id in zip(chat("a")["messages"], ["ines", "bot"], strict=True)
            ]
        },
    ],
    ids=["in an object", "around the chats", "around the messages", "in the messages"],
)
def test_a_key_is_found_wherever_it_names_the_person(tmp_path, record):
    assert list(read(write(tmp_path / "logs.jsonl", record), group_by="user_id")[0]) == ["ines"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(spool.tempfile, "SpooledTemporaryFile", lambda _: Path("/dev/full").open("r+b"))  # noqa: SIM115
    with pytest.raises(BadInput, match="Set TMPDIR to a folder with more room"):
        read(write(tmp_path / "logs.jsonl", chat("a")))
