"""A reply as a stream of Messages events, and the translation to and from Chat Completions."""

import json
import secrets
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator

from farm.words import Json

TEXT_DELTAS = ("text", "thinking", "signature", "partial_json")
STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}


def stop_reason_of(event: Json) -> str | None:
    """In either format, where this event gives it."""
    reasons = [event.get("stop_reason"), (event.get("delta") or {}).get("stop_reason")]
    reasons += [choice.get("finish_reason") for choice in event.get("choices") or ()]
    return next(filter(None, reasons), None)


def message_of(events: Iterable[Json]) -> Json:
    """The message that a Messages stream spells out. Raises LookupError where the stream is garbled."""
    message: Json = {"usage": {}}
    blocks: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    for event in events:
        match event.get("type"):
            case "message":
                return event
            case "message_start":
                message = event["message"] | {"usage": event["message"].get("usage") or {}}
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                for key in event["delta"].keys() & TEXT_DELTAS:
                    pieces[event["index"], key].append(event["delta"][key])
            case "message_delta":
                counts = {key: count for key, count in (event.get("usage") or {}).items() if count}
                message |= event["delta"] | {"usage": message["usage"] | counts}
    for (index, key), texts in pieces.items():
        if key == "partial_json":
            blocks[index]["input"] = _arguments("".join(texts))
        else:
            blocks[index][key] = (blocks[index].get(key) or "") + "".join(texts)
    return message | {"content": list(blocks.values())}


def _arguments(text: str) -> Json:
    """A call whose JSON is broken has none, and so is answered like any other wrong call."""
    try:
        arguments = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def blocks_of(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def to_chat_request(request: Json) -> Json:
    """Without its limit on tokens, whose name depends on the server. Cache markers go, as servers cache unasked."""
    system = [{"role": "system", "content": request["system"]}] if request.get("system") else []
    tools = [
        {"name": tool["name"], "description": tool.get("description", ""), "parameters": tool["input_schema"]}
        for tool in request.get("tools") or ()
    ]
    # Many chat templates take a system message only at the start.
    turns = [turn | {"role": "user"} if turn["role"] == "system" else turn for turn in request["messages"]]
    messages = [message for turn in system + turns for message in _messages(turn)]
    output, choice = request.get("output_config") or {}, request.get("tool_choice") or {}
    schema = (output.get("format") or {}).get("schema")
    named = choice.get("name") and {"type": "function", "function": {"name": choice["name"]}}
    optional = {
        "tools": [{"type": "function", "function": tool} for tool in tools],
        "tool_choice": named or TOOL_CHOICES.get(choice.get("type", "")),
        "reasoning_effort": output.get("effort"),
        "response_format": schema and {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}},
        "stop": request.get("stop_sequences"),
    }
    fixed = {"model": request["model"], "messages": messages, "stream": True, "stream_options": {"include_usage": True}}
    sampling = {"temperature": request["temperature"]} if "temperature" in request else {}
    return fixed | sampling | {key: value for key, value in optional.items() if value}


def _messages(turn: Json) -> Iterator[Json]:
    message: Json = {"role": turn["role"]}
    parts: list[Json] = []
    for block in blocks_of(turn["content"]):
        if block["type"] == "tool_result":
            results = [_part(result) for result in blocks_of(block.get("content") or [])]
            text = "Error: " * bool(block.get("is_error")) + _text(results)
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
            parts += [result for result in results if result["type"] != "text"]  # a tool's message holds only text
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": json.dumps(block["input"], ensure_ascii=False)}
            signed = {"extra_content": block["extra_content"]} if "extra_content" in block else {}
            message.setdefault("tool_calls", []).append(
                {"id": block["id"], "type": "function", "function": function} | signed
            )
        elif block["type"] == "thinking" and not block.get("signature"):  # this server's own, which it may want back
            message["reasoning_content"] = block["thinking"]
        elif block["type"] not in ("thinking", "redacted_thinking"):
            parts.append(_part(block))
    if parts or turn["role"] == "assistant":
        # Small servers take a list only where it holds a picture.
        yield message | {"content": _text(parts) if all(part["type"] == "text" for part in parts) else parts}


def _part(block: Json) -> Json:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    if block["type"] not in ("image", "document"):
        raise ValueError(f"a block of the type {block['type']}")
    source = block["source"]
    if source["type"] == "text":
        return {"type": "text", "text": source["data"]}
    url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}


def _text(parts: list[Json]) -> str:
    return "\n\n".join(part["text"] for part in parts if part["type"] == "text")


def usage_of(chunk: Json) -> Json:
    """A chunk's counts, by their names in the Messages API."""
    if not (usage := chunk.get("usage")):
        return {}
    prompt, details = usage.get("prompt_tokens") or 0, usage.get("prompt_tokens_details") or {}
    read, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return {
        "input_tokens": max(prompt - read - written, 0),
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        # Some servers count thinking only in the total.
        "output_tokens": max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt),
        "service_tier": chunk.get("service_tier"),
    }


def as_events(chunks: Iterable[Json], model: str) -> Generator[Json, None, None]:
    """Text is passed on as it comes, and tool calls once they are whole."""
    index, kind, finish, refused = -1, "", None, False
    calls: list[Json] = []
    usage: Json = {}

    def begin(block: Json) -> Iterator[Json]:
        nonlocal index, kind
        if kind:
            yield {"type": "content_block_stop", "index": index}
        index, kind = index + 1, block["type"]
        yield {"type": "content_block_start", "index": index, "content_block": block}

    for number, chunk in enumerate(chunks):
        if not number:  # with a new id, as some servers repeat theirs, and agents join replies that share one
            opening: Json = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
            opening |= {"model": model, "content": [], "usage": {"input_tokens": 0, "output_tokens": 0}}
            yield {"type": "message_start", "message": opening}
        choice = (chunk.get("choices") or [{}])[0]
        delta, usage = choice.get("delta") or {}, usage_of(chunk) or usage
        finish, refused = choice.get("finish_reason") or finish, refused or bool(delta.get("refusal"))
        for key, text in (("thinking", delta.get("reasoning_content")), ("text", delta.get("content"))):
            if text:
                yield from begin({"type": key, key: ""}) if key != kind else ()
                yield {"type": "content_block_delta", "index": index, "delta": {"type": f"{key}_delta", key: text}}
        for piece in delta.get("tool_calls") or ():
            _add_piece(calls, piece)
        if not (delta.get("reasoning_content") or delta.get("content")):
            yield {"type": "ping"}
    if finish is None:
        return
    for call in calls:
        yield from begin(call["block"])
        arguments = {"type": "input_json_delta", "partial_json": "".join(call["arguments"])}
        yield {"type": "content_block_delta", "index": index, "delta": arguments}
    if kind:
        yield {"type": "content_block_stop", "index": index}
    stop_reason = "refusal" if refused else STOP_REASONS.get(finish, "tool_use" if calls else "end_turn")
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason, "stop_sequence": None}, "usage": usage}
    yield {"type": "message_stop"}


def _add_piece(calls: list[Json], piece: Json) -> None:
    """A name begins a call, as some servers give all of their calls one index, or none."""
    function = piece.get("function") or {}
    call = next((call for call in reversed(calls) if call["index"] == piece.get("index")), None)
    if call is None or (function.get("name") and piece.get("id") != call["block"]["id"]):
        block: Json = {"type": "tool_use", "id": piece.get("id") or f"call_{secrets.token_hex(8)}", "input": {}}
        call = {"index": piece.get("index"), "block": block | {"name": function.get("name") or ""}, "arguments": []}
        calls.append(call)
    if signed := piece.get("extra_content"):  # Gemini's signature of its thinking, which must be passed back
        call["block"]["extra_content"] = signed
    call["arguments"].append(function.get("arguments") or "")
