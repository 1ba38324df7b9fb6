"""The model and the embedder behind a real memory system, in OpenAI's format.

Replies follow the openai SDK's `ChatCompletion`, `ChatCompletionChunk`, `Response` and its stream events,
and a refusal of a parameter its `ErrorObject`.
"""

import asyncio
import json
import re
import zlib
from collections import defaultdict

from aiohttp import web

from tests.fakes.server import Server

_SENTENCE = re.compile(r"[A-Z][^.!?\n\"\\]{11,159}[.!?]")


class InnerModels(Server):
    """`script(kind, body)` may return a status to fail with, a whole HTTP reply, or a chat reply's text.

    `refused` are the parameters that the model does not take, and `ending(body)` is its finish_reason.
    `counted` has the calls, input tokens and output tokens that it would bill, by key.
    """

    prefix = "/v1"

    def __init__(self, dimensions=64):
        self.dimensions, self.script = dimensions, None
        self.chats, self.embedded, self.keys = [], [], set()
        self.refused, self.ending, self.served, self.requests = (), lambda body: "stop", None, []
        self.counted, self.latency, self.breaks_streams = defaultdict(lambda: [0, 0, 0]), 0, False

    async def handle(self, request):
        if request.method == "GET":
            listed = {"object": "list", "data": [{"id": "inner", "object": "model"}]}
            return web.json_response(listed) if request.path == "/v1/models" else web.Response(status=404)
        body, kind = await request.json(), request.path.rsplit("/", 1)[1]
        self.keys.add(key := request.headers.get("Authorization", "").removeprefix("Bearer "))
        scripted = self.script and self.script(kind, body)
        if isinstance(scripted, int):
            return web.json_response({"error": {"message": f"No, {key}"}}, status=scripted)
        if isinstance(scripted, web.Response):
            return scripted
        await asyncio.sleep(self.latency)
        if kind == "embeddings":
            texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
            self.embedded += texts
            data = [{"index": i, "embedding": self._vector(text)} for i, text in enumerate(texts)]
            usage = {name: n for name, n in self._bill(key, texts).items() if name != "completion_tokens"}
            return web.json_response({"data": data, "model": body["model"], "usage": usage})
        self.requests.append(body)
        if name := next((name for name in self.refused if name in body), None):
            error = {"message": f"Unsupported parameter: '{name}' is not supported with this model."}
            error |= {"type": "invalid_request_error", "param": name, "code": "unsupported_parameter"}
            return web.json_response({"error": error}, status=400)
        model = self.served or body["model"]
        if kind == "responses":
            return await self._respond(request, body, key, scripted or "Noted.")
        self.chats.append(body["messages"][-1]["content"])
        message = {"role": "assistant", "content": scripted or json.dumps(_reply(body))}
        usage = self._bill(key, body["messages"], message["content"])
        whole, choice = {"id": "0", "model": model}, {"index": 0, "finish_reason": self.ending(body)}
        if not body.get("stream"):
            return web.json_response(whole | {"choices": [choice | {"message": message}], "usage": usage})
        events = [
            whole | {"choices": [{"index": 0, "delta": {"content": each}}]} for each in message["content"]
        ]
        events.append(whole | {"choices": [choice | {"delta": {}}]})
        if body.get("stream_options", {}).get("include_usage"):
            events.append(whole | {"choices": [], "usage": usage})
        return await self._stream(request, [*(f"data: {_json(each)}" for each in events), "data: [DONE]"])

    async def _respond(self, request, body, key, text):
        inputs, outputs, total = self._bill(key, body["input"], text).values()
        usage = {"input_tokens": inputs, "output_tokens": outputs, "total_tokens": total}
        usage["input_tokens_details"] = {"cached_tokens": inputs // 2, "cache_write_tokens": 0}
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        whole = {"id": "0", "model": body["model"], "error": None, "output": [said], "usage": usage}
        if not body.get("stream"):
            return web.json_response(whole)
        events = [
            {"type": "response.created", "response": whole | {"output": [], "usage": None}},
            *({"type": "response.output_text.delta", "delta": each} for each in text),
            {"type": "response.completed", "response": whole},
        ]
        return await self._stream(request, [f"event: {each['type']}\ndata: {_json(each)}" for each in events])

    async def _stream(self, request, events):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for event in events:
            await response.write(f"{event}\n\n".encode())
            await asyncio.sleep(self.latency)
            if self.breaks_streams:
                request.transport.abort()
                break
        return response

    def _bill(self, key, asked, said=""):
        inputs, outputs = len(json.dumps(asked)) // 4 + 1, (len(said) + 3) // 4
        self.counted[key] = [sum(each) for each in zip(self.counted[key], (1, inputs, outputs), strict=True)]
        return {"prompt_tokens": inputs, "completion_tokens": outputs, "total_tokens": inputs + outputs}

    def _vector(self, text):
        """Texts that share words are near, and no two are so far apart that a system hides them."""
        vector = [0.0] * self.dimensions
        for word in re.findall(r"\w{4,}", text.lower()):
            vector[1 + zlib.crc32(word.encode()) % (self.dimensions - 1)] += 1
        length = sum(part * part for part in vector) ** 0.5 or 1
        return [0.7, *(0.7 * part / length for part in vector[1:])]


def _json(event):
    return json.dumps(event, ensure_ascii=False)


def _reply(body):
    said = body["messages"][-1]["content"]
    if "## New Messages" in said:
        return {
            "memory": [{"text": text} for text in _SENTENCE.findall(said.split("## New Messages")[1])[:2]]
        }
    if "### New facts" in said:
        new = [] if "Something was" in said else ["Something was observed."]
        return {"facts": [{"fact_id": "F1", "kind": "lasting", "adds": "yes" if new else "no", "new": new}]}
    blank = dict.fromkeys(("when", "where", "who", "why"), "N/A")
    blank |= {"fact_type": "world", "fact_kind": "conversation", "entities": []}
    excerpt = re.split(r"^(?:user|assistant|Content|Text):", said, maxsplit=1, flags=re.MULTILINE)[-1]
    return {"facts": [blank | {"what": text} for text in _SENTENCE.findall(excerpt)[:2]]}
