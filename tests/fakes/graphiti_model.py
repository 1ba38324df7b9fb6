"""A model's replies to Graphiti.

They follow graphiti-core 0.31.2: the prompts and the reply classes in `prompts/extract_nodes.py`,
`extract_edges.py`, `dedupe_nodes.py` and `dedupe_edges.py`. A message's two longest sentences become facts
about its speaker. A fact contradicts the earlier ones that differ from it only in their last word.
"""

import ast
import json
import re

_SENTENCE = re.compile(r"[A-Z][^.!?\n]{11,239}[.!]")


def graphiti_reply(body):
    """The text of the reply to a chat request, or None if the request is not Graphiti's."""
    prompt = body["messages"][-1]["content"]
    if not isinstance(prompt, str):
        return None
    reply = _REPLIES.get(asked_for(body))
    return reply and json.dumps(reply(prompt))


def asked_for(body):
    """The name of the reply's class. Without a `json_schema`, Graphiti ends its prompt with the schema."""
    if schema := (body.get("response_format") or {}).get("json_schema"):
        return schema.get("name")
    title = re.search(r'"title": "(\w+)", "type": "object"}$', str(body["messages"][-1]["content"]))
    return title and title[1]


def _part(prompt, name):
    return re.search(f"^<{name}>\n(.*?)\n</{name}>", prompt, re.DOTALL | re.MULTILINE)[1]


def _facts(messages):
    """Each is a speaker, a topic and a sentence."""
    for speaker, said in re.findall(r"^([\w ]{1,30}): (.*)", messages, re.MULTILINE):
        for sentence in sorted(_SENTENCE.findall(said), key=len)[-2:]:
            yield speaker, max(re.findall(r"\w+", sentence), key=len), sentence


def _entities(prompt):
    names = dict.fromkeys(name for *pair, _ in _facts(_part(prompt, "CURRENT MESSAGE")) for name in pair)
    return {"extracted_entities": [{"name": name, "entity_type_id": 0} for name in names]}


def _edges(prompt):
    """They have no dates, so Graphiti asks for those next."""
    edges = [
        {"source_entity_name": speaker, "target_entity_name": topic, "fact": f"{speaker}: {sentence}"}
        for speaker, topic, sentence in _facts(_part(prompt, "CURRENT_MESSAGE"))
    ]
    return {"edges": [edge | {"relation_type": "MENTIONS"} for edge in edges]}


def _resolutions(prompt):
    known = {each["name"]: each["candidate_id"] for each in json.loads(_part(prompt, "EXISTING ENTITIES"))}
    resolutions = [
        {"id": each["id"], "name": each["name"], "duplicate_candidate_id": known.get(each["name"], -1)}
        for each in json.loads(_part(prompt, "ENTITIES"))
    ]
    return {"entity_resolutions": resolutions}


def _duplicates(prompt):
    start = _part(prompt, "NEW FACT").split()[:-1]
    lists = (
        ast.literal_eval(_part(prompt, name)) for name in ("EXISTING FACTS", "FACT INVALIDATION CANDIDATES")
    )
    ended = [each["idx"] for facts in lists for each in facts if each["fact"].split()[:-1] == start]
    return {"duplicate_facts": [], "contradicted_facts": ended}


_REPLIES = {
    "ExtractedEntities": _entities,
    "ExtractedEdges": _edges,
    "NodeResolutions": _resolutions,
    "EdgeDuplicate": _duplicates,
    "EdgeTimestamps": lambda prompt: {"valid_at": _part(prompt, "REFERENCE TIME"), "invalid_at": None},
    "SummarizedEntities": lambda prompt: {"summaries": []},
}
