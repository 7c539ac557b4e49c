"""Comparing a reply's shape with a recording or an SDK model."""

import json
import re
import typing

from azure.mgmt.compute import models

# Resource Manager's own counters are off by default, and the weight of a call is not simulated.
LEFT_OUT_HEADERS = re.compile("x-ms-ratelimit-remaining-subscription|x-ms-request-charge")


def fields(value, path=""):
    """Every leaf, as its path and its JSON type."""
    if isinstance(value, dict):
        return set().union(*(fields(each, f"{path}.{name}") for name, each in value.items()))
    if isinstance(value, list):
        return set().union(*(fields(each, f"{path}[]") for each in value))
    return {(path.lstrip("."), float if type(value) is int else type(value))}


def unrecorded(body, samples):
    return {path for path, _ in fields(body).difference(*map(fields, samples))}


def bodies(responses):
    return [response["body"] for response in responses]


def in_sdk_model(model, path):
    for name in path.replace("[]", "").split("."):
        attribute = re.sub("([A-Z])", r"_\1", name).lower()
        hints = [vars(base).get("__annotations__", {}).get(attribute) for base in model.__mro__]
        hint = next(filter(None, hints), None)
        if hint is None:
            return False
        inner = re.search(r"_models\.(\w+)", str(typing.get_args(hint) or hint))
        model = getattr(models, inner[1]) if inner else object
    return True


def assert_same_exchange(reply, response):
    assert reply.status == response["status"]
    headers = {name for name in response["headers"] if not LEFT_OUT_HEADERS.match(name)}
    # Most recorders drop Retry-After, and the older recordings predate ETags.
    assert set(reply.headers) - {"retry-after", "etag"} == headers
    assert (reply.body is None) == (response["body"] is None)
    if "status" in (reply.body or {}):
        assert fields(reply.body) == fields(response["body"])
        assert reply.body["status"] == response["body"]["status"]


def capacity_sample(reference, name):
    """The body of a recorded reply about prices, quotas or sizes."""
    recording = json.loads((reference / f"capacity/recorded/{name}.json").read_text())
    return recording["exchanges"][0]["response"]["body"]
