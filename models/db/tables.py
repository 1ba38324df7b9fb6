"""The schema. A change here needs a migration; a test holds the two together."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    Uuid,
    func,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY

from models.db.columns import AnyText
from models.revisions import MARK

metadata = MetaData()
Json = JSON(none_as_null=True)
Instant = DateTime(timezone=True)


def _table(name: str, *parts: Any) -> Table:
    return Table(name, metadata, *parts)


def _id() -> Column[int]:
    return Column("id", BigInteger, Identity(), primary_key=True)


def _owner(name: str, table: str, **options: Any) -> Column[int]:
    """A reference to the row that this one lives and dies with."""
    return Column(name, BigInteger, ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, **options)


def _required(name: str, kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=None if default is None else text(default))


def _created() -> Column[Any]:
    return Column("created_at", Instant, nullable=False, server_default=func.now())


def _usage() -> list[Column[Any]]:
    return [
        _required("calls", Integer, "0"),
        Column("input_tokens", Integer),
        Column("output_tokens", Integer),
        Column("cost_usd", Double),
        Column("latency_ms", Double),
        Column("served", ARRAY(Text)),
        Column("changes", ARRAY(Text)),
    ]


def _of_question() -> list[Column[int]]:
    return [
        _owner("output_id", "outputs", primary_key=True),
        Column("question_id", BigInteger, ForeignKey("questions.id"), primary_key=True, index=True),
    ]


# A conversation is stored once, under the hash of its messages and questions, whichever sweeps use it.
conversations = _table(
    "conversations",
    _id(),
    Column("digest", Text, nullable=False, unique=True),
    _required("tier", Text),
    _required("key", AnyText),
    Index("ix_conversations_key", "key", postgresql_using="hash"),  # A B-tree would refuse a long key.
)

messages = _table(
    "messages",
    _owner("conversation_id", "conversations", primary_key=True),
    Column("position", Integer, primary_key=True),
    _required("source_id", AnyText),
    _required("session", Integer),
    _required("role", AnyText),
    _required("content", AnyText),
    Column("time", DateTime),
)

questions = _table(
    "questions",
    _id(),
    _owner("conversation_id", "conversations"),
    _required("key", AnyText),
    _required("text", AnyText),
    _required("category", AnyText),
    _required("rubric", Json),
    Column("reference", AnyText),
    _required("evidence", Json),
    _required("labels", Json),
    Column("asked_at", DateTime),
    Column("task", Json),
    UniqueConstraint("conversation_id", "key"),
    Index("ix_questions_key", "key"),
)

# One revision of a sweep. From the second revision on, the names are NAME@1, NAME@2 and so on.
sweeps = _table(
    "sweeps",
    _id(),
    Column("name", Text, nullable=False, unique=True),
    Column("source", Json),  # The file's path and the overrides, for `rerun` to read it again.
    _required("shared", Boolean, "true"),  # False under `run`: another `run`'s workers leave it alone.
    Column("paused", AnyText),  # The reason.
    Column("budget_usd", Double),
    _required("charged_usd", Double, "0"),  # The ledger's sum: the cost where known, else the reservation.
    _required("outage_minutes", Double, "20"),
    Column("reuse_id", BigInteger, ForeignKey("sweeps.id", ondelete="SET NULL"), index=True),
    _required("progressed_at", Instant, "now()"),  # When a chunk, question or shard was last finished.
    _required("succeeded_at", Instant, "now()"),  # The same, or when a call last succeeded.
    _created(),
    Column("note", AnyText),
)
sweep_name = func.split_part(sweeps.c.name, MARK, 1, type_=Text)  # Without the revision.

runs = _table(
    "runs",
    _id(),
    _owner("sweep_id", "sweeps"),
    _required("arm", Text),
    _required("tier", Text),
    _required("repeat", Integer),
    _required("settings", Json),
    _required("stage_by_stage", Boolean, "false"),  # `answer_after = "all"`: see `store.queue.readiness`.
    _created(),
    Column("version", AnyText),  # For the SQL view: Postgres cannot take apart `settings` if it holds a NUL.
    UniqueConstraint("sweep_id", "arm", "tier", "repeat"),
)

# One row per promotion. A name's newest row is in force, and the others are its history.
baselines = _table(
    "baselines",
    _id(),
    _required("name", Text),
    _required("run_ids", ARRAY(BigInteger)),  # One run, or the repeats of one arm and tier.
    _created(),
)

# A sweep's newest row is in force. It names the sweep, which comes later, and outlives a deletion of it.
registrations = _table(
    "registrations",
    _id(),
    _required("sweep", Text),
    _required("hash", Text),
    _required("content", Json),
    _created(),
)

# The rows that one stage produced for one conversation. Runs link to outputs and do not own them.
outputs = _table(
    "outputs",
    _id(),
    Column("key", Text, nullable=False, unique=True),  # Hashes all that the rows depend on.
    _required("stage", Text),
    Column("conversation_id", BigInteger, ForeignKey("conversations.id"), nullable=False, index=True),
    Column("cause", AnyText),  # Why an imported output, which has no shard to say so, is incomplete.
)

# One conversation of one run.
parts = _table(
    "parts",
    _owner("run_id", "runs", primary_key=True),
    Column("conversation_id", BigInteger, ForeignKey("conversations.id"), primary_key=True, index=True),
    _required("question_ids", ARRAY(BigInteger)),
    Column("ingest_id", BigInteger, ForeignKey("outputs.id"), index=True),
    Column("answer_id", BigInteger, ForeignKey("outputs.id"), index=True),
    Column("judge_id", BigInteger, ForeignKey("outputs.id"), index=True),
    Column("cleanup_id", BigInteger, ForeignKey("outputs.id"), index=True),
    Column("label_id", BigInteger, ForeignKey("outputs.id"), index=True),
)

# The work of producing the output with the same id.
shards = _table(
    "shards",
    _owner("id", "outputs", primary_key=True),
    _owner("sweep_id", "sweeps", index=True),
    _owner("run_id", "runs", index=True),  # One of the runs that use it; its settings are the shard's.
    _required("stage", Text),
    _required("queue", Text),
    _required("state", Text),
    _required("token", Integer, "0"),
    Column("worker", Text),
    Column("lease_until", Instant),
    Column("not_before", Instant),
    Column("sent_to", Text),
    Column("sent_at", Instant),
    _required("round", Integer, "0"),  # Times rerun.
    _required("crashes", Integer, "0"),  # Leases that ran out since it last made progress.
    Column("stalled_since", Instant),  # When an outage began, if nothing has succeeded since.
    Column("cause", AnyText),  # Why it failed, or why it is being retried.
    Column("waiting_for", AnyText),
    Column("waiting_since", Instant),
    _required("writing", Boolean, "false"),  # A write to its backend is in flight.
    _required("cancelling", Boolean, "false"),  # It is cancelled once its calls in flight have ended.
    _required("done", Integer, "0"),
    _required("total", Integer),
    Column("fingerprint", Text),  # Of the judge that a running judge shard uses.
    CheckConstraint("state IN ('waiting', 'ready', 'running', 'done', 'failed', 'cancelled')", "known_state"),
    CheckConstraint("(state = 'running') = (lease_until IS NOT NULL)", "only_running_is_leased"),
    CheckConstraint("state <> 'failed' OR cause IS NOT NULL", "failure_has_cause"),
    Index("ix_shards_active", "queue", "sweep_id", "id", postgresql_where="state IN ('ready', 'running')"),
    Index("ix_shards_sent", "sent_to", postgresql_where="sent_to IS NOT NULL"),
    Index("ix_shards_running", "sweep_id", postgresql_where="state = 'running'"),
)

needs = _table(
    "needs",
    _owner("shard_id", "shards", primary_key=True),
    _owner("needed_id", "shards", primary_key=True, index=True),
    _required("strict", Boolean),  # False where what a failed shard did produce is worth going on with.
)

workers = _table(
    "workers",
    Column("name", Text, primary_key=True),
    Column("queue", Text, primary_key=True),
    Column("sweep_id", BigInteger),  # Set on the workers that `run` starts.
    _required("slots", Integer),
    _required("alive_until", Instant),
)

# The limits that a provider last stated for one address, model and key. Only `plan` reads them.
limits = _table("limits", Column("key", Text, primary_key=True), Column("rpm", Double), Column("tpm", Double))

# The ledger: one row per attempt, written before the call is sent and completed once.
attempts = _table(
    "attempts",
    Column("id", Uuid, primary_key=True),
    _owner("sweep_id", "sweeps", index=True),
    _required("shard_id", BigInteger),
    _required("token", Integer),
    _required("stage", Text),
    _required("key", Text),
    _required("model", Text),
    _required("sent", Json),  # The request, less its messages.
    _required("reserved_usd", Double),
    Column("outcome", Text),
    Column("error", AnyText),
    *_usage(),
    _created(),
    Index("ix_attempts_unsettled", "sweep_id", postgresql_where="outcome IS NULL"),
)

# A valid reply or, while it has no text, a shard's claim to be the one that asks for it.
replies = _table(
    "replies",
    Column("key", Text, primary_key=True),  # First, since a deterministic judge's is sought in every sweep.
    _owner("sweep_id", "sweeps", primary_key=True, index=True),
    Column("shard_id", BigInteger),
    Column("token", Integer),
    Column("text", AnyText),
    *_usage(),
)

scopes = _table(
    "scopes",
    Column("name", Text, primary_key=True),
    _owner("output_id", "outputs", index=True),
    _required("round", Integer),
    _required("state", Text, "'open'"),
    _required("written", Integer, "0"),  # Chunks confirmed.
    _required("intended", Integer, "0"),  # Above `written` while a write is unconfirmed.
    _required("write_ms", Double, "0"),
    Column("listing_complete", Boolean),
    Column("listed", Integer),  # Memories in the listing after ingest.
    Column("notes", Json),
    Column("warnings", Json),
    Column("chunks_without_memories", Integer),  # Chunks of which a `native` backend made no memory.
    Column("census", Json),
    Column("backend", Json),  # Its settings, so that the scope can be cleaned up when no run has it.
    _required("released", Boolean, "false"),  # Deleting has begun.
    _required("cleaned", Boolean, "false"),  # The backend was seen to hold nothing of it.
    _required("metered", Boolean, "false"),  # It had a meter from its first write.
    Column("tokens", Integer),  # Of the conversation.
    _created(),
    CheckConstraint("state IN ('open', 'complete', 'abandoned')", "known_state"),
    Index("one_scope_in_use", "output_id", unique=True, postgresql_where="state <> 'abandoned'"),
)

# The harness's own record of what a scope held: from writes, the listing after ingest, and searches.
memories = _table(
    "memories",
    Column("scope", Text, ForeignKey("scopes.name", ondelete="CASCADE"), primary_key=True),
    Column("ref", Text, primary_key=True, index=True),  # The index finds a hit from another scope.
    _required("id", AnyText),
    _required("text", AnyText),
    Column("kind", Text),
    Column("time", DateTime),
    Column("chunk", Integer),
    _required("index", Integer),
    Column("sources", ARRAY(Integer)),
    _required("stored", Boolean),  # False if only a search returned it, or a complete listing lacked it.
)

# The store of the `builtin` backend, which the harness treats like any other system.
builtin_memories = _table(
    "builtin_memories",
    Column("scope", Text, primary_key=True),
    Column("chunk", Integer, primary_key=True),
    Column("index", Integer, primary_key=True),
    _required("text", AnyText),
    _required("kind", Text),
    Column("time", DateTime),
    _required("sources", ARRAY(Integer)),
    Column("vector", LargeBinary),
)

extractions = _table(
    "extractions",
    _owner("output_id", "outputs", primary_key=True),
    Column("chunk", Integer, primary_key=True),
    Column("facts", Json),
    Column("fallback", AnyText),
    *_usage(),
    CheckConstraint("(facts IS NULL) <> (fallback IS NULL)", "facts_or_fallback"),
)

# What each call to a hosted embedder cost an ingest or answer shard, whichever shard paid for it.
embeddings = _table(
    "embeddings",
    _owner("output_id", "outputs", primary_key=True),
    Column("key", Text, primary_key=True),
    *_usage(),
)

# A backend's own model calls. Each is also in the ledger, under the same id.
metered_calls = _table(
    "metered_calls",
    _owner("output_id", "outputs", primary_key=True),
    Column("id", Uuid, primary_key=True),
    _required("stage", Text),
    _required("model", AnyText),
    _required("calls", Integer),
    _required("input_tokens", BigInteger),
    _required("output_tokens", BigInteger),
    _required("cost_usd", Double),
    _required("unknown_cost", Integer),
    _required("failed", Integer),
    _required("delayed", Integer),
)

# The heartbeat of the meter on each port.
meters = _table(
    "meters",
    Column("port", Integer, primary_key=True, autoincrement=False),
    _required("seen_at", Instant),
    Column("called_at", Instant),  # When it last had a call.
    _required("closing", Boolean),
)

# A shard's last turn at a metered server. See `store.content.turns`.
turns = _table(
    "turns",
    _owner("shard_id", "shards", primary_key=True),
    _required("token", Integer),
    _required("port", Integer),
    _required("taken_at", Instant),
    _required("open", Boolean),
    _required("spoiled", Boolean),
    Index("ix_turns_open", "port", postgresql_where="open"),
    Index("ix_turns_latest", "port", "taken_at"),
)

retrievals = _table(
    "retrievals",
    *_of_question(),
    Column("hits", Json),
    _required("latency_ms", Double),
    Column("in_flight", Integer),
    _required("times", Integer, "1"),
)

answers = _table(
    "answers",
    *_of_question(),
    Column("text", AnyText),
    Column("error", AnyText),
    *_usage(),
    CheckConstraint("(text IS NULL) <> (error IS NULL)", "text_or_error"),
)

task_attempts = _table(
    "task_attempts",
    *_of_question(),
    Column("number", Integer, primary_key=True),
    Column("files", Json),  # What changed since the attempt before. An imported run has none.
    _required("diff", AnyText),
    _required("log", AnyText),
    Column("passed", Boolean),
    _required("output", AnyText),
    _required("test_seconds", Double),
    *_usage(),
)

fingerprints = _table(
    "fingerprints",
    Column("hash", Text, primary_key=True),
    _required("facts", Json),
    _required("deterministic", Boolean),
)

verdicts = _table(
    "verdicts",
    *_of_question(),
    Column("item", Integer, primary_key=True),
    Column("score", Double),
    Column("reason", AnyText),
    Column("fingerprint", Text, ForeignKey("fingerprints.hash"), index=True),
    Column("error", AnyText),
    *_usage(),
    Column("probability", Double),
    Column("findings", Json),
    CheckConstraint("(score IS NULL) <> (error IS NULL)", "score_or_error"),
)

case_replies = _table(
    "case_replies",
    Column("judge", Text, primary_key=True),  # Its fingerprint, less the threshold.
    Column("key", Text, primary_key=True),
    _required("text", AnyText),
    _required("seconds", Double),
)

labels = _table(
    "labels",
    _owner("output_id", "outputs", primary_key=True),
    Column("key", AnyText, primary_key=True),
    _required("fields", Json),
    _required("choices", Json),
    Column("label", Text),
    Column("reason", AnyText),
    Column("error", AnyText),
    *_usage(),
)

scores = _table(
    "scores",
    *_of_question(),
    _required("value", Double),
    _required("passed", Boolean),
    CheckConstraint("value BETWEEN 0 AND 1", "value_is_a_fraction"),
)
