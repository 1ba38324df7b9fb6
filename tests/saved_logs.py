"""Writing chat logs as their makers save them, and reading them back."""

import json

from orchestrator.benchmarks.custom.index import ChatIndex


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read(path, **settings):
    """Each conversation's messages as "role: content", and the counts of what was left out."""
    index = ChatIndex(path, **settings)
    said = {key: [f"{m.role}: {m.content}" for m in index.messages(key)] for key in index.conversations}
    return said, index.summary.left_out


def chatgpt_message(role, *parts, content=None, **more):
    return {"author": {"role": role}, "content": content or {"content_type": "text", "parts": parts}} | more


def chatgpt_chat(id, *messages, **more):
    """A chat with one branch."""
    names = [f"{id}-n{number}" for number in range(len(messages) + 1)]
    mapping = {
        name: {"id": name, "parent": parent, "message": message}
        for name, parent, message in zip(names, [None, *names], [None, *messages], strict=False)
    }
    return {"conversation_id": id, "current_node": names[-1], "mapping": mapping} | more
