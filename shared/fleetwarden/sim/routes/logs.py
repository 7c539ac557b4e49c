"""Log Analytics queries. The query is not run: each workspace has one prepared answer."""

from datetime import datetime

from fleetwarden.sim.messages import Document, Refusal, Request, Response
from fleetwarden.sim.routes.routing import NAME, Route, require_token
from fleetwarden.sim.world import World


def query(world: World, request: Request, workspace_id: str) -> Response:
    result = world.query_results.get(workspace_id.lower())
    if not result:
        raise Refusal(404, "WorkspaceNotFoundError", f"There is no workspace {workspace_id}.")
    if not request.document().get("query"):
        raise Refusal(400, "BadArgumentError", "The request has no query.")
    table = {
        "name": "PrimaryResult",
        "columns": [{"name": name, "type": kind} for name, kind in result.columns],
        "rows": [[_cell(value) for value in row] for row in result.rows],
    }
    body: Document = {"tables": [table]}
    if result.partial:
        body["error"] = {"code": "PartialError", "message": "Part of the result is missing."}
    return Response(200, body)


def _cell(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime) else value


ROUTES = [Route("POST", f"/v1/workspaces/({NAME})/query", query, require_token)]
