"""A plain loop over the SDK's models, one for each subscription. It reads, and decides nothing."""

import asyncio
from collections import defaultdict
from datetime import timedelta
from typing import Any

from azure.core.pipeline.policies import HeadersPolicy
from azure.mgmt.compute.aio import ComputeManagementClient
from azure.monitor.querymetrics.aio import MetricsClient

from benchmarks.scale.estate import Estate

BATCH = 50


async def read_estate(estate: Estate, endpoint: str) -> int:
    """How many instances it found."""
    by_subscription = defaultdict(list)
    for resource in estate.ids.values():
        by_subscription[resource.split("/")[2]].append(resource)
    loops = (_read(*each, estate.flexible, endpoint) for each in by_subscription.items())
    return sum(await asyncio.gather(*loops))


async def _read(subscription: str, sets: list[str], flexible: bool, endpoint: str) -> int:
    nobody: Any = object()
    options: Any = {"authentication_policy": HeadersPolicy({"Authorization": "Bearer simulated"})}
    found = 0
    async with ComputeManagementClient(nobody, subscription, endpoint, **options) as compute:
        for resource in sets:
            group, name = resource.split("/")[4], resource.split("/")[-1]
            scale_set = await compute.virtual_machine_scale_sets.get(group, name)
            members = (
                compute.virtual_machines.list(
                    group,
                    filter=f"'virtualMachineScaleSet/id' eq '{resource}'",
                    expand="instanceView",
                )
                if flexible
                else compute.virtual_machine_scale_set_vms.list(group, name, expand="instanceView")
            )
            facts = [_facts(member) async for member in members]
            found += len(facts) if scale_set.sku else 0
    async with MetricsClient(endpoint, nobody, **options) as metrics:
        for start in range(0, len(sets), BATCH):
            await metrics.query_resources(
                resource_ids=sets[start : start + BATCH],
                metric_namespace="Microsoft.Compute/virtualMachineScaleSets",
                metric_names=["Percentage CPU"],
                timespan=timedelta(minutes=17),
                granularity=timedelta(minutes=1),
                aggregations=["Average", "Count"],
            )
    return found


def _facts(vm: Any) -> tuple[object, ...]:
    details = vm.properties
    view = details.instance_view
    health = view.vm_health and view.vm_health.status.code
    states = details.provisioning_state, [status.code for status in view.statuses], health
    return (
        vm.name,
        vm.zones,
        details.vm_id,
        details.time_created,
        view.platform_fault_domain,
        states,
    )
