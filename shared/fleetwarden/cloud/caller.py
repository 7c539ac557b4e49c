"""Names the identity that calls Azure."""

import json
from base64 import urlsafe_b64decode
from contextlib import suppress

from fleetwarden.cloud.access import Azure
from fleetwarden.model.base import one_line


async def name_caller(azure: Azure) -> str:
    if azure.is_local:
        return "the simulator's user"
    token, _ = await azure.token(f"https://{azure.cloud.arm}")
    return name_in(token)


def name_in(token: str) -> str:
    """Only for show, so the token is not verified."""
    with suppress(ValueError, LookupError, AttributeError):
        claims = json.loads(urlsafe_b64decode(token.split(".")[1] + "=="))
        name = claims.get("upn") or claims.get("unique_name") or f"application {claims['appid']}"
        return one_line(f"{name} (object id {claims['oid']})")
    return "the signed-in identity"
