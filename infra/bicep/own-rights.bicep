// Who may do what with the deployment's own storage, queues and telemetry.
targetScope = 'subscription'

param name string
param app string
param operators array
param vms array
param storageId string
param insightsId string
param busId string
param inboxes array
param outboxes array

var role = loadYamlContent('built-in-roles.yaml')
var containers = '${storageId}/blobServices/default/containers'
var queues = '${busId}/queues'

var appRights = concat(
  [
    { role: role['Storage Blob Data Owner'], scope: storageId }
    { role: role['Storage Table Data Contributor'], scope: storageId }
    { role: role['Monitoring Metrics Publisher'], scope: insightsId }
    // The host scales by a queue's length. That takes Data Owner, or the right to read the namespace.
    { role: role.Reader, scope: busId }
  ],
  map(inboxes, each => { role: role['Azure Service Bus Data Owner'], scope: '${queues}/${each}' }),
  map(outboxes, each => { role: role['Azure Service Bus Data Sender'], scope: '${queues}/${each}' })
)

var operatorRights = [
  { role: role['Storage Blob Data Contributor'], scope: '${containers}/config' }
  { role: role['Storage Blob Data Reader'], scope: '${containers}/state' }
  { role: role['Azure Service Bus Data Sender'], scope: '${queues}/fleetwarden-requests' }
  { role: role['Azure Service Bus Data Receiver'], scope: busId }
]

// Any process in a VM can use its identity, so it must reach neither the requests queue nor
// Event Grid's, whose events are trusted.
var vmRight = { role: role['Azure Service Bus Data Sender'], scope: '${queues}/fleetwarden-events' }

module grants 'grants.bicep' = {
  name: '${deployment().name}-grants'
  params: {
    name: name
    grants: concat(
      map(appRights, right => union(right, { principal: app })),
      map(vms, vm => union(vmRight, { principal: vm })),
      flatten(map(operators, who => map(operatorRights, right => union(right, { principal: who, anyKind: true }))))
    )
  }
}
