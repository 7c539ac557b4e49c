# yaml-language-server: $schema=docs/schemas/fleet.schema.json
# Copy this to fleet.yaml. docs/reference/fleet-yaml.md describes every key.

defaults:
  mode: active        # start real pools in observe mode, the default, which changes nothing
  scale_in: {after: 10m}

pools:
  web:
    resource: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/shop/providers/Microsoft.Compute/virtualMachineScaleSets/web
    instances: {min: 2, max: 40}
    signals:
      - {metric: Percentage CPU, target: 60}
    repair: {steps: [restart, reimage, replace]}

  workers:
    resource: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/shop/providers/Microsoft.Compute/virtualMachineScaleSets/workers
    instances: {min: 0, max: 20}
    scale_in: {rule: OldestVM}
    signals:
      - queue: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/shop/providers/Microsoft.ServiceBus/namespaces/shop/queues/orders
        target: 100   # waiting messages for each instance
