"""Validates the requests that the mock recorded against Meta's OpenAPI spec.

    validate_requests.py SPEC.yaml REQUESTS.json

The spec cannot be applied as written: it closes each half of an `allOf` on its own, which rejects
Meta's own examples. So the halves are merged first, and the merged object is closed.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import yaml
from jsonschema import Draft202012Validator

Json = dict[str, Any]

STRING: Json = {"type": "string"}
MESSAGES = "/{Version}/{Phone-Number-ID}/messages"
UPLOAD = "/{Version}/{Phone-Number-ID}/media"
ROUTES = {
    MESSAGES: r"/v23\.0/\d+/messages",
    UPLOAD: r"/v23\.0/\d+/media",
    "/{Version}/{Media-ID}": r"/v23\.0/\d+",
    "/{Version}/{Media-URL}": r"/v23\.0/attachment",
}
MESSAGE_KINDS = {"text", "image", "video", "audio", "document", "sticker", "reaction", "template"}


class Spec:
    def __init__(self, path: Path) -> None:
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        self.root: Json = yaml.load(path.read_bytes(), loader)

    def flatten(self, schema: Json) -> Json:
        """Follows references, merges `allOf`, and closes every object that lists its fields."""
        if "$ref" in schema:
            section, name = schema["$ref"].split("/")[-2:]
            return self.flatten(self.root["components"][section][name])
        flat = dict(schema)
        for half in map(self.flatten, flat.pop("allOf", [])):
            flat["properties"] = flat.get("properties", {}) | half["properties"]
            flat["required"] = flat.get("required", []) + half.get("required", [])
        if "properties" in flat:
            flat["properties"] = {k: self.flatten(v) for k, v in flat["properties"].items()}
            flat["additionalProperties"] = False
        if "oneOf" in flat:
            flat["oneOf"] = [self.flatten(choice) for choice in flat["oneOf"]]
        if "items" in flat:
            flat["items"] = self.flatten(flat["items"])
        return flat

    def message_schema(self, body: Json) -> Json:
        if "status" in body:
            schema = self.flatten({"$ref": "#/components/schemas/MarkMessageRequestPayload"})
            # The spec shows typing in an example only.
            post = self.root["paths"][MESSAGES]["post"]["requestBody"]["content"]["application/json"]
            example = post["examples"]["Send typing indicator and read receipt"]["value"]
            for field in ("status", "typing_indicator"):
                schema["properties"][field] = {"const": example[field]}
            return schema
        kinds = self.root["components"]["schemas"]["Message"]["discriminator"]["mapping"]
        schema = self.flatten({"$ref": kinds[body["type"]]})
        if "recipient" in body:
            # User ids are newer than this version of the spec.
            schema["properties"]["recipient"] = schema["properties"].pop("to")
            schema["required"].remove("to")
        if body["type"] in ("image", "video", "document"):
            # The messages point at a media object with no caption. The spec has a second, with one.
            media = self.flatten({"$ref": "#/components/schemas/MediaObject_1"})
            if body["type"] == "document":
                # The spec shows this in its examples only.
                media["oneOf"][0]["properties"]["filename"] = STRING
            schema["properties"][body["type"]] = media
        return schema

    def problems(self, call: Json) -> list[str]:
        route = route_of(call)
        operation = self.root["paths"].get(route, {}).get(call["method"].lower())
        if operation is None:
            return ["the spec has no such operation"]
        found = [] if call["authorization"].startswith("Bearer ") else ["it has no bearer token"]
        allowed = {p["name"] for p in operation.get("parameters", []) if p.get("in") == "query"}
        asked = parse_qs(urlsplit(call["uri"]).query)
        found += [f"unknown query parameter {name}" for name in asked if name not in allowed]
        if "requestBody" not in operation:
            return found
        content = operation["requestBody"]["content"].get(call["content_type"].split(";")[0])
        if content is None:
            return [*found, "the spec has no such content type"]
        if route == MESSAGES:
            schema = self.message_schema(call["body"])
        else:
            schema = self.flatten(content["schema"])
            schema["required"] = list(schema["properties"])
            # The spec leaves this form open, and does not list the file's type.
            schema["properties"]["type"] = STRING
        return found + [e.message for e in Draft202012Validator(schema).iter_errors(call["body"])]


def route_of(call: Json) -> str | None:
    path = urlsplit(call["uri"]).path
    return next((route for route, shape in ROUTES.items() if re.fullmatch(shape, path)), None)


def spoilt(call: Json) -> list[Json]:
    """Wrong forms of a request. If one passes, the validator has stopped checking."""
    body = call["body"]
    wrong = [call | {"uri": "/x" + call["uri"]}, call | {"authorization": ""}]
    if body is not None:
        bodies = [body | {"extra": 1}, {k: v for k, v in body.items() if k != "messaging_product"}]
        bodies += [body | {k: v | {"extra": 1}} for k, v in body.items() if isinstance(v, dict)]
        wrong += [call | {"body": changed} for changed in bodies]
    return wrong


def main(spec_path: str, requests_path: str) -> int:
    spec = Spec(Path(spec_path))
    calls: list[Json] = json.loads(Path(requests_path).read_bytes())
    faults = [f"{call}: {problem}" for call in calls for problem in spec.problems(call)]
    wrong = [changed for call in calls for changed in spoilt(call)]
    faults += [f"a wrong request passed: {call}" for call in wrong if not spec.problems(call)]
    seen = {route_of(call) for call in calls} | {(call["body"] or {}).get("type") for call in calls}
    faults += [f"no request was made for {kind}" for kind in {*ROUTES, *MESSAGE_KINDS} - seen]
    print(*faults, f"{len(calls)} requests, {len(wrong)} spoilt ones, {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
