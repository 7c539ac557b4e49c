# Terraform fills in each scale set's id.
services:
  shop:
    mode: observe
    # surge leaves room to start a Spot VM before a regular one goes, even at the maximum.
    instances: {min: 4, max: 20, surge: 2, regular: 2}
    signals: [{metric: Percentage CPU, target: 60}]
    shortfall: 1%
    members:
      spot-1:
        resource: ${ids.spot-1}
      spot-2:
        resource: ${ids.spot-2}
      spot-3:
        resource: ${ids.spot-3}
      regular:
        resource: ${ids.regular}
        instances: {warm: 2}
