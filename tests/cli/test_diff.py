import json

import pytest
import yaml

from tests.rig import CPU, resource, scale_set_id

WEB = {"resource": scale_set_id(), "instances": {"min": 2, "max": 20}, "signals": [CPU]}
ACTIVE = WEB | {"mode": "active"}
MEMBERS = {name: {"resource": scale_set_id(name)} for name in ("spot", "regular")}
SHOP = {"mode": "active", "instances": {"min": 2, "max": 20}, "members": MEMBERS}
DAY = {"name": "day", "days": "Mon-Fri", "start": "08:00", "end": "24:00", "instances": {"min": 5}}
NIGHT = {"name": "night", "start": "20:00", "end": "06:00"}
RULE = {"metric": "Percentage CPU", "above": 70, "add": 1}
STATS = {"url": "http://stats.invalid/stats", "field": "depth", "target": 9}
AKS = resource("Microsoft.ContainerService/managedClusters/aks/agentPools/apps")


def pools(**named):
    sections = {"pools": {}, "services": {}}
    for name, keys in named.items():
        sections["services" if "members" in keys else "pools"][name] = keys
    return sections


@pytest.fixture
def diff(in_process, tmp_path):
    async def comparing(old, new, *flags):
        for name, fleet in ("old.yaml", old), ("new.yaml", new):
            data = fleet if isinstance(fleet, bytes) else yaml.safe_dump(fleet).encode()
            (tmp_path / name).write_bytes(data)
        return await in_process("diff", "old.yaml", "new.yaml", *flags)

    return comparing


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"mode": "observe", "disruption": "20.0 %", "repair": True, "time_zone": "utc"}),
        ({}, {"resource": scale_set_id().upper() + "/", "scale_in": {"after": "600s"}}),
        ({}, {"signals": [CPU | {"total": False, "resource": scale_set_id(), "grain": "60s"}]}),
        ({"max_age": "1h"}, {"max_age": "60m", "repair": {"make_up_after": "2m"}}),
        ({"time_zone": "Europe/Berlin"}, {"time_zone": "W. Europe Standard Time"}),
        ({"signals": [CPU, STATS]}, {"signals": [STATS, CPU | {"metric": "percentage cpu"}]}),
        ({"rules": [RULE]}, {"rules": [RULE | {"per_instance": False, "add": "1"}]}),
        (
            {"schedules": [DAY | {"targets": {"1": 50}}]},
            {
                "schedules": [
                    DAY
                    | {"days": ["Fri", "Monday-Thu"], "start": "8:00", "end": "00:00"}
                    | {"instances": {"min": 5, "max": 20}, "time_zone": "UTC"}
                    | {"targets": {"Percentage CPU": 50}}
                ]
            },
        ),
        ({"freezes": [NIGHT]}, {"freezes": [NIGHT | {"stops": "maintenance, recycle"}]}),
        ({"resource": AKS}, {"resource": AKS, "drain": {"timeout": "30m"}}),
    ],
)
async def test_another_spelling_or_a_default_written_out_is_no_change(diff, old, new):
    result = await diff(pools(web=WEB | old), pools(web=WEB | new), "--exit-code")
    assert (result.status, result.out.startswith("no change")) == (0, True), result.out


async def test_nor_are_defaults_moved_out_or_a_windows_editor(diff):
    shared = {"defaults": WEB, "pools": {"web": {"mode": "active"}}, "journal_retention": "720h"}
    saved = yaml.safe_dump(shared).replace("\n", "\r\n").encode("utf-8-sig")
    assert (await diff(pools(web=ACTIVE), saved)).out.startswith("no change")


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ({}, {"signals": [CPU | {"target": 50}]}, ["~ signals[Percentage CPU].target: 60 -> 50"]),
        ({}, {"price": 0.1}, ["+ price: 0.1"]),
        (
            {"schedules": [DAY]},
            {"schedules": [DAY], "instances": {"min": 2, "max": 30}},
            ["~ instances.max: 20 -> 30"],
        ),
        (
            {"schedules": [DAY, NIGHT]},
            {"schedules": [NIGHT, DAY | {"start": "07:00"}]},
            [
                "~ schedules[day].start: 08:00 -> 07:00",
                "~ schedules (the first that applies wins): day, night -> night, day",
            ],
        ),
        (
            {"schedules": [DAY]},
            {"schedules": [DAY | {"rules": []}]},
            ["~ schedules[day].has its own rules: false -> true"],
        ),
        (
            {"rules": [RULE]},
            {},
            ["- rules[Percentage CPU, add]: {metric: Percentage CPU, above: 70, add: 1}"],
        ),
        (
            {"shortfall": "1%"},
            {"shortfall": "1%", "scale_in": {"after": "10m"}},
            ["~ scale_in.after: as long as the forecast says -> 10m"],
        ),
        (
            {"resource": AKS},
            {"resource": AKS, "drain": {"timeout": "10m"}},
            ["~ drain.timeout: 30m -> 10m"],
        ),
    ],
)
async def test_each_change_is_told_once_by_its_key(diff, old, new, lines):
    result = await diff(pools(web=WEB | old), pools(web=WEB | new))
    assert (result.status, result.out.splitlines()[1:-2]) == (0, [f"  {each}" for each in lines])


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ({}, {"mode": "active"}, "active"),
        ({"mode": "active"}, {}, "observe"),
        ({}, {"instances": {"min": 2, "max": 10}}, "lower_max"),
        ({}, {"schedules": [NIGHT | {"instances": {"max": 4}}]}, "lower_max"),
        ({}, {"instances": {"min": 0, "max": 20}}, "lower_min"),
        ({}, {"repair": {"steps": ["restart", "reimage"]}}, "destroys_disks"),
        (
            {"repair": {"enabled": False, "steps": ["replace"]}},
            {"repair": {"steps": ["replace"]}},
            "destroys_disks",
        ),
        ({}, {"max_age": "7d"}, "recycles"),
        ({}, {"signals": []}, "no_signals"),
        ({}, {"disruption": "50%"}, "more_disruption"),
        ({"drain": {"url": "http://{ip}/drain"}}, {}, "no_drain"),
        ({"freezes": [NIGHT]}, {}, "freeze_changed"),
        ({}, {"resource": scale_set_id("other")}, "state_left"),
        (
            {},
            {"signals": [STATS | {"header_settings": {"K": "FLEETWARDEN_HEADER_K"}}]},
            "secret_sent",
        ),
    ],
)
async def test_what_a_reviewer_must_not_miss_is_pointed_out(diff, old, new, code):
    result = await diff(pools(web=WEB | old), pools(web=WEB | new), "--json", "--exit-code")
    (web,) = json.loads(result.out)["pools"]
    assert (result.status, [each["code"] for each in web["warnings"]]) == (1, [code])


async def test_a_pools_state_follows_its_resource_and_a_services_its_name(diff):
    api, jobs = (ACTIVE | {"resource": scale_set_id(name)} for name in ("api", "jobs"))
    old = pools(web=WEB, api=api, shop=SHOP)
    new = pools(front=WEB, jobs=jobs, store=SHOP) | {"journal_retention": "7d"}
    found = json.loads((await diff(old, new, "--json")).out)
    assert {
        each["name"]: (each["status"], each["old_name"], [w["code"] for w in each["warnings"]])
        for each in found["pools"]
    } == {
        "front": ("renamed", "web", ["renamed"]),
        "store": ("renamed", "shop", ["renamed", "state_left"]),
        "jobs": ("added", None, ["active"]),
        "api": ("removed", None, ["no_longer_kept"]),
    }
    assert found["changes"] == [{"key": "journal_retention", "old": "30d", "new": "7d"}]
    assert "front: renamed from web, and keeps its state" in (await diff(old, new)).out


async def test_members_are_known_by_their_scale_sets(diff):
    members = {"cheap": MEMBERS["spot"] | {"weight": 2}, "web": {"resource": scale_set_id()}}
    out = (await diff(pools(web=ACTIVE, shop=SHOP), pools(shop=SHOP | {"members": members}))).out
    for text in (
        "~ members[cheap].name: spot -> cheap",
        "~ members[cheap].weight: 1 -> 2",
        "+ members[web]: {resource: /subscriptions/",
        "no longer sizes or repairs regular;",
        "web joins the service shop with its pauses and protections",
    ):
        assert text in out
    assert "repairs web" not in out


@pytest.mark.parametrize("flags", [(), ("--json",)])
async def test_a_secrets_change_shows_and_the_secret_does_not(diff, flags):
    def fleet(secret):
        signals = [
            STATS | {"url": f"{STATS['url']}?k={secret}", "headers": {"X-Key": secret}},
            {
                "prometheus": f"http://p.invalid/{secret}",
                "query": f"up{{k='{secret}'}}",
                "target": 1,
            },
        ]
        hooks = {"drain": {"url": f"http://{{ip}}/{secret}"}}
        hooks |= {"health": {"probe": f"http://{{ip}}/ok#{secret}"}}
        return pools(web=WEB | hooks | {"signals": signals, "rollout": {"limits": signals[:1]}})

    changed = (await diff(fleet("s3cret-1"), fleet("s3cret-2"), *flags)).out
    for key in "].url", "].headers.x-key", "].prometheus", "].query", "drain.url", "health.probe":
        assert key in changed
    added = (await diff(pools(web=WEB), fleet("s3cret-2"), *flags)).out
    assert "s3cret" not in changed + added


async def test_an_unusable_file_is_named(diff):
    result = await diff(pools(web=WEB), pools(web=WEB | {"mode": "on"}))
    assert (result.status, result.out, "old" in result.err) == (2, "", False)
    assert "the new file is unusable:\nnew.yaml:" in result.err


async def test_going_active_points_out_what_the_pool_could_already_destroy(diff):
    keys = {"repair": {"steps": ["reimage"]}, "recycle_outdated": True}
    result = await diff(pools(web=WEB | keys), pools(web=ACTIVE | keys))
    assert all(text in str(result) for text in ("destroys its OS disk", "will be replaced"))


async def test_a_mistyped_url_is_not_shown(diff):
    hook = {"drain": {"url": "https://hooks.invalid/S3cr3tT0k3n/{nam}"}}
    result = str(await diff(pools(web=WEB), pools(web=WEB | hook)))
    assert ("drain.url" in result, "S3cr3t" in result) == (True, False)
