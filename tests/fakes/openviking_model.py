"""What a model would answer to the prompts of OpenViking 0.5.2."""

import re
import zlib

_MESSAGE = re.compile(r"^\[(\d+)\]\[user\]\[[^\]]*\]: (.+)", re.MULTILINE)


def reply(body):
    """The reply's text for a chat request's body, or None if the request is not OpenViking's.

    Its extraction asks for a small Python program. This one makes an event of each of the user's messages.
    """
    first, *rest = [str(message.get("content")) for message in body.get("messages", ())] or [""]
    if "Generate an overview document based on the following directory content" in first:
        return "# Overview\n\nA folder."
    if "You are a memory extraction and maintenance agent" not in first:
        return None
    events = [
        f"sdk.create_events(event_name='said_{zlib.crc32(said.encode()):x}', goal='remember', "
        f"summary={said[:200]!r}, ranges={place!r})"
        for place, said in _MESSAGE.findall("\n".join(rest))
    ]
    return "\n".join([*events, "sdk.commit()"])
