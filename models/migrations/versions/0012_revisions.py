"""A revision's note, and the view's columns `recall`, `date`, `revision` and `version`."""

import sqlalchemy as sa
from alembic import op

from models.db.columns import escape

revision = "0012"
down_revision = "0011"

# `error` and `recall` follow the Python code that computes them. A test holds the two together.
QUESTION_RESULTS = """
CREATE OR REPLACE VIEW question_results AS
SELECT
    CASE WHEN sweeps.id = latest.id THEN latest.name ELSE sweeps.name END AS sweep,
    runs.arm, runs.tier, runs.repeat,
    concat_ws('/', sweeps.name, runs.arm, runs.tier, runs.repeat) AS run,
    conversations.key AS conversation, questions.key AS question_id, questions.category, questions.labels,
    questions.text AS question, answers.text AS answer, scores.value AS score, scores.passed,
    CASE WHEN scores.value IS NULL AND (parts.judge_id IS NOT NULL OR retrievals.hits IS NULL) THEN coalesce(
        'ingest: ' || stopped.ingest,
        'answer: ' || CASE WHEN answers.output_id IS NULL THEN stopped.answer ELSE answers.error END,
        'judge: ' || coalesce(judged.error, stopped.judge)
    ) END AS error,
    CASE WHEN retrievals.hits IS NOT NULL THEN (
        SELECT coalesce(sum((hit ->> 4)::integer), 0)
        FROM json_array_elements(retrievals.hits) AS hit WHERE hit ->> 2 IS NULL
    ) END AS injected_tokens,
    answers.input_tokens AS answer_input_tokens,
    answers.output_tokens AS answer_output_tokens,
    answers.cost_usd AS answer_cost_usd,
    judged.input_tokens AS judge_input_tokens,
    judged.output_tokens AS judge_output_tokens,
    judged.cost_usd AS judge_cost_usd,
    retrievals.latency_ms AS retrieval_latency_ms,
    CASE WHEN answers.calls > 0 THEN answers.latency_ms END AS answer_latency_ms,
    judged.latency_ms AS judge_latency_ms,
    CASE WHEN json_array_length(questions.evidence) > 0 AND retrievals.hits IS NOT NULL THEN (
        WITH ranked AS (
            SELECT hit ->> 5 AS sources FROM json_array_elements(retrievals.hits) AS hit
            WHERE hit ->> 2 IS DISTINCT FROM 'top_k'
        )
        SELECT avg((EXISTS (
            SELECT FROM ranked, json_array_elements_text(piece) AS position
            WHERE sources::jsonb @> position::jsonb
        ))::integer)::double precision
        FROM json_array_elements(questions.evidence) AS piece
        WHERE NOT EXISTS (SELECT FROM ranked WHERE sources IS NULL)
    ) END AS recall,
    runs.created_at AS date,
    coalesce(nullif(split_part(sweeps.name, '@', 2), ''), '1')::integer AS revision,
    runs.version
FROM runs
JOIN sweeps ON sweeps.id = runs.sweep_id
JOIN (
    SELECT split_part(name, '@', 1) AS name, max(id) AS id FROM sweeps GROUP BY 1
) AS latest ON latest.name = split_part(sweeps.name, '@', 1)
JOIN parts ON parts.run_id = runs.id
JOIN conversations ON conversations.id = parts.conversation_id
JOIN questions ON questions.conversation_id = parts.conversation_id
    AND questions.id = ANY (parts.question_ids)
LEFT JOIN retrievals ON retrievals.output_id = parts.answer_id AND retrievals.question_id = questions.id
LEFT JOIN answers ON answers.output_id = parts.answer_id AND answers.question_id = questions.id
LEFT JOIN scores ON scores.output_id = parts.judge_id AND scores.question_id = questions.id
CROSS JOIN LATERAL (
    SELECT
        (array_agg(error ORDER BY item) FILTER (WHERE error IS NOT NULL))[1] AS error,
        CASE WHEN count(input_tokens) = count(*) THEN sum(input_tokens) END AS input_tokens,
        CASE WHEN count(output_tokens) = count(*) THEN sum(output_tokens) END AS output_tokens,
        CASE WHEN count(cost_usd) = count(*) THEN sum(cost_usd) END AS cost_usd,
        CASE WHEN count(latency_ms) = count(*) AND sum(calls) > 0 THEN sum(latency_ms) END AS latency_ms
    FROM verdicts WHERE verdicts.output_id = parts.judge_id AND verdicts.question_id = questions.id
) AS judged
CROSS JOIN LATERAL (
    SELECT
        max(coalesce(shards.cause, outputs.cause)) FILTER (WHERE outputs.stage = 'ingest') AS ingest,
        max(coalesce(shards.cause, outputs.cause)) FILTER (WHERE outputs.stage = 'answer') AS answer,
        max(coalesce(shards.cause, outputs.cause)) FILTER (WHERE outputs.stage = 'judge') AS judge
    FROM outputs LEFT JOIN shards ON shards.id = outputs.id AND shards.state = 'failed'
    WHERE outputs.id IN (parts.ingest_id, parts.answer_id, parts.judge_id)
) AS stopped
"""


def upgrade() -> None:
    op.add_column("sweeps", sa.Column("note", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("version", sa.Text(), nullable=True))
    db, save = op.get_bind(), sa.text("UPDATE runs SET version = :version WHERE id = :id")
    for id, settings in db.execute(sa.text("SELECT id, settings FROM runs")).all():
        if version := settings["ingest"]["backend"].get("version"):
            db.execute(save, {"id": id, "version": escape(version)})
    op.execute(QUESTION_RESULTS)
