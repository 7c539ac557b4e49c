"""The right that each call takes, and whether the module's roles grant it there."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import yaml

from tests.parts.install import ROOT

ARM_VERBS = {"GET": "read", "PUT": "write", "PATCH": "write", "DELETE": "delete"}
KUBERNETES_VERBS = {"GET": "get", "POST": "create", "PUT": "update"}
ARM = re.compile(r"(/subscriptions/[^/]+(?:/resourcegroups/[^/]+)?)(?:/.+)?/providers/([^/]+)/(.+)")
KUBERNETES = re.compile(r".*/api/v1/(?:namespaces/[^/]+/)?(\w+)(/[^/]+)?(/\w+)?")
DEVOPS = re.compile(r"/[^/]+/_apis/distributedtask/(elastic)?pools/\d+(/.+)?")


class UnknownRoute(Exception):
    pass


@dataclass(frozen=True)
class Role:
    actions: list
    not_actions: list = field(default_factory=list)
    custom: bool = False

    def allows(self, action):
        return matches(action, self.actions) and not matches(action, self.not_actions)


def matches(action, patterns):
    return any(fnmatchcase(action.lower(), pattern.lower()) for pattern in patterns)


def flatten(items):
    return [each for item in items for each in (item if isinstance(item, list) else [item])]


def load_roles():
    roles = {
        name: Role(flatten(role["actions"]), role.get("not_actions", []), section == "custom")
        for section, listed in yaml.safe_load((ROOT / "infra/roles.yaml").read_text()).items()
        for name, role in listed.items()
    }
    cluster_role = next(yaml.safe_load_all((ROOT / "docs/aks-role.yaml").read_text()))
    in_cluster = [
        f"kubernetes/{resource}/{verb}"
        for rule in cluster_role["rules"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    ]
    return roles | {
        "aks-role.yaml": Role(in_cluster),
        "aks-role.yaml's lists": Role([each for each in in_cluster if each.endswith("/list")]),
        # Azure DevOps's own roles on a pool.
        "pool reader": Role(["devops/read"]),
        "pool administrator": Role(["devops/*"]),
    }


ROLES = load_roles()


def needs(call, group):
    """Each (scope, action) that a call takes. Queues and workspaces are taken to be in `group`."""
    method, path = call.method, call.path.lower()
    if call.status == 501:
        raise UnknownRoute(f"the simulator does not answer {method} {call.path}")
    if path == "/api/retail/prices":
        return set()  # It takes no token.
    if arm := ARM.fullmatch(path):
        return {(arm[1], action) for action in arm_actions(call, arm[2], arm[3].split("/"))}
    if batch := re.fullmatch(r"(/subscriptions/[^/]+)/metrics:getbatch", path):
        return {(batch[1], "microsoft.insights/metrics/read")}
    if re.fullmatch(r"/v1/workspaces/[^/]+/query", path):
        return {(group, "microsoft.operationalinsights/workspaces/query/read")}
    if method == "GET" and call.query.get("comp") == "metadata":
        return {(group, "microsoft.storage/storageaccounts/queueservices/queues/read")}
    if found := KUBERNETES.fullmatch(path):
        verb = KUBERNETES_VERBS.get(method, method.lower())
        verb = "list" if verb == "get" and not found[2] else verb
        return {("kubernetes", f"kubernetes/{found[1]}{found[3] or ''}/{verb}")}
    if DEVOPS.fullmatch(path):
        return {("devops", "devops/read" if method == "GET" else "devops/manage")}
    raise UnknownRoute(f"no right is known for {method} {call.path}")


def arm_actions(call, provider, segments):
    """Resource Manager names an action by the types in its path, which alternate with names."""
    kind = "/".join([provider, *segments[::2]])
    yield f"{kind}/{'action' if call.method == 'POST' else ARM_VERBS[call.method]}"
    if call.query.get("$expand") == "instanceView":
        yield f"{kind}/instanceview/read"


def held(scope, role, group):
    """What is assigned at a scope once `group` is listed with `role`, as in infra/roles.tf."""
    operates = role == "operate"
    if scope == "kubernetes":
        return ["aks-role.yaml" if operates else "aks-role.yaml's lists"]
    if scope == "devops":
        return ["pool administrator" if operates else "pool reader"]
    if scope == group:
        return [role, "monitor", "kubernetes", "logs", *(["events"] if operates else [])]
    return ["observe", "monitor"] if "/resourcegroups/sfc_" in scope else ["monitor"]


def denied(needed, role, group, roles=ROLES):
    return {
        (scope, action)
        for scope, action in needed
        if not any(roles[name].allows(action) for name in held(scope, role, group))
    }
