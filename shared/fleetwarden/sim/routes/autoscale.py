"""Listing Azure Monitor's autoscale settings."""

from fleetwarden.sim.messages import Document, Request, Response
from fleetwarden.sim.routes.routing import NAME, Route, page
from fleetwarden.sim.world import AutoscaleSetting, World

SETTINGS = "providers/microsoft.insights/autoscalesettings"


def list_settings(world: World, request: Request, scope: str) -> Response:
    def write(setting: AutoscaleSetting) -> Document:
        target = setting.target
        capacity = {"minimum": "1", "maximum": "10", "default": "1"}
        return {
            "id": f"{target.group_id}/{SETTINGS}/{setting.name}",
            "name": setting.name,
            "type": "Microsoft.Insights/autoscaleSettings",
            "location": world.location_of(target),
            "properties": {
                "profiles": [{"name": "default", "capacity": capacity, "rules": []}],
                "enabled": setting.enabled,
                "name": setting.name,
                "targetResourceUri": target.text,
            },
        }

    settings = world.autoscale_settings.values()
    in_scope = [each for each in settings if each.target.key.startswith(f"{scope.lower()}/")]
    return page(world, request, in_scope, write)


SCOPE = f"(/subscriptions/{NAME}(?:/resourceGroups/{NAME})?)"
ROUTES = [Route("GET", f"{SCOPE}/{SETTINGS}", list_settings)]
