"""One step of a script, as the events that each provider's API would stream.

Every reply reports 1,000 input tokens, 200 of them cached, and 100 output tokens.
"""

import json
import uuid
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
Dialect = Callable[[Json, Json], list[Json]]


def dialect_of(path: str) -> Dialect | None:
    endings: dict[str, Dialect] = {
        "/messages": anthropic,
        "/responses": responses,
        "/chat/completions": chat,
        ":streamGenerateContent": gemini,
    }
    path = path.split("?")[0]
    return next((it for end, it in endings.items() if path.endswith(end)), None)


def fresh(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def call(step: Json, shell: str, argument: str, **more: object) -> tuple[str, Json]:
    """A step's tool and input, given what this CLI calls its shell."""
    if "sh" in step:
        return shell, {argument: step["sh"], **more}
    return step["tool"], step["input"]


def anthropic(step: Json, request: Json) -> list[Json]:
    block: Json
    if "say" in step:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": step["say"]}
    else:
        name, arguments = call(step, "Bash", "command")
        block = {"type": "tool_use", "id": fresh("toolu"), "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    usage = {"input_tokens": 800, "cache_read_input_tokens": 200, "output_tokens": 100}
    message = {
        "id": fresh("msg"),
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [],
        "usage": usage,
    }
    stop = {"stop_reason": "end_turn" if "say" in step else "tool_use"}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(step: Json, _: Json) -> list[Json]:
    item: Json
    if "say" in step:
        content = [{"type": "output_text", "text": step["say"]}]
        item = {"type": "message", "role": "assistant", "content": content}
    else:
        name, arguments = call(step, "exec_command", "cmd", yield_time_ms=30_000)
        item = {
            "type": "function_call",
            "call_id": fresh("call"),
            "name": name,
            "arguments": json.dumps(arguments),
            "namespace": step.get("namespace"),
        }
    usage = {
        "input_tokens": 1000,
        "input_tokens_details": {"cached_tokens": 200},
        "output_tokens": 100,
        "total_tokens": 1100,
    }
    response = {"id": fresh("resp")}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {**response, "usage": usage}},
    ]


def chat(step: Json, _: Json) -> list[Json]:
    delta: Json
    if "say" in step:
        delta = {"content": step["say"]}
    else:
        name, arguments = call(step, "bash", "command", description="run")
        function = {"name": name, "arguments": json.dumps(arguments)}
        delta = {
            "tool_calls": [{"index": 0, "id": fresh("call"), "function": function}]
        }
    usage = {
        "prompt_tokens": 1000,
        "prompt_tokens_details": {"cached_tokens": 200},
        "completion_tokens": 100,
    }
    reason = "stop" if "say" in step else "tool_calls"
    choice = {"index": 0, "delta": delta, "finish_reason": reason}
    return [{"id": fresh("chat"), "choices": [choice], "usage": usage}]


def gemini(step: Json, _: Json) -> list[Json]:
    part: Json
    if "say" in step:
        part = {"text": step["say"]}
    else:
        name, arguments = call(step, "run_shell_command", "command")
        part = {"functionCall": {"name": name, "args": arguments}}
    usage = {
        "promptTokenCount": 1000,
        "cachedContentTokenCount": 200,
        "candidatesTokenCount": 90,
        "thoughtsTokenCount": 10,
        "totalTokenCount": 1100,
    }
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": usage}]
