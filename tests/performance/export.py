"""The scenario `export`: the memory of `submit` on a generated ChatGPT export of 1 GB."""

import json
import random
import zipfile

from tests.performance.measure import Figure
from tests.performance.size import watch
from tests.saved_logs import chatgpt_chat, chatgpt_message

SIZE = 1e9
USERS = 10
_WORDS = "the kiln glaze was fired at noon and my teapot cracked while Ines weighed clay".split()  # noqa: SIM905


def export(harness):
    plain, count = generated(harness.folder)
    with zipfile.ZipFile(packed := plain.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED, True, 1) as archive:
        archive.write(plain, plain.name)
    chats = [f"chat-{number}" for number in range(count)]
    for name, path, group_by, keys in (
        ("plain", plain, None, chats),
        ("zipped", packed, None, chats),
        ("by user", plain, "user_id", range(USERS)),
        ("as one history", plain, "all", ["all"]),
    ):
        # The question differs, so that no submit finds its conversations stored already.
        sheet = harness.folder / "questions.csv"
        sheet.write_text("conversation,question,answer\n" + "".join(f"{key},{name}?,yes\n" for key in keys))
        benchmark = {"name": "custom", "path": path, "questions": sheet}
        file = harness.sweep(benchmark=benchmark | ({"group_by": group_by} if group_by else {}))
        peak = watch(harness.start("submit", file)).peak_mb
        yield Figure(f"submit of an export, {name}, MB", f"{count:,} chats in 1 GB", peak, at_most=500)


def generated(folder):
    """Chats of 20 messages. A quarter of the file is their text, and the rest is metadata."""
    chance, count = random.Random(0), 0
    texts = {length: [" ".join(chance.choices(_WORDS, k=length)) for _ in range(500)] for length in (40, 260)}
    with (path := folder / "conversations.json").open("w") as file:
        while file.tell() < SIZE:
            start = 1.7e9 - 3600 * count
            messages = [
                chatgpt_message(
                    ("user", "assistant")[turn % 2],
                    f"Note {count}.{turn}: {chance.choice(texts[(40, 260)[turn % 2]])}",
                    create_time=start + turn,
                    metadata={"search_results": [{"snippet": each} for each in chance.sample(texts[40], 10)]},
                )
                for turn in range(20)
            ]
            chat = chatgpt_chat(f"chat-{count}", *messages, create_time=start, user_id=str(count % USERS))
            file.write(("," if count else "[") + json.dumps(chat))
            count += 1
        file.write("]")
    return path, count
