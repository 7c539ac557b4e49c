"""The published JSON Schemas, made from the models that do the checking."""

from typing import Any

from fleetwarden.config.request_body import REQUEST
from fleetwarden.model.policy import Fleet

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def fleet_schema() -> dict[str, Any]:
    schema = Fleet.model_json_schema()
    schema["properties"]["defaults"] = {"$ref": "#/$defs/Policy"}
    # Any key may come from `defaults`, which a schema cannot follow.
    for inheritable in ("Policy", "Service", "Limits"):
        del schema["$defs"][inheritable]["required"]
    return _DIALECT | schema


def request_schema() -> dict[str, Any]:
    schema = REQUEST.json_schema()
    definitions = schema["$defs"]
    definitions["Scale"]["oneOf"] = [
        {"required": [key], "properties": {key: {"type": "integer"}}}
        for key in ("instances", "by", "at_least")
    ]
    definitions["Request"] = {"oneOf": schema["oneOf"]}
    definitions["CloudEvent"] = {
        "type": "object",
        "required": ["specversion"],
        "properties": {"data": {"anyOf": [{"$ref": "#/$defs/Request"}, {"type": "string"}]}},
        "anyOf": [{"required": ["data"]}, {"required": ["data_base64"]}],
    }
    either = [{"$ref": "#/$defs/Request"}, {"$ref": "#/$defs/CloudEvent"}]
    return _DIALECT | {"title": "Request", "oneOf": either, "$defs": definitions}
