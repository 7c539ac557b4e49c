param name string
param location string
param tags object
param replyQueues array

var requests = 'fleetwarden-requests'
var events = 'fleetwarden-events'
var eventGrid = 'fleetwarden-event-grid'
var batches = 'fleetwarden-batches'
var rejected = 'fleetwarden-rejected'
var inboxes = [requests, events, eventGrid, batches]
var outboxes = union([rejected], replyQueues)

resource bus 'Microsoft.ServiceBus/namespaces@2022-10-01-preview' = {
  name: '${name}-bus'
  location: location
  tags: tags
  sku: { name: 'Standard' }
  properties: { disableLocalAuth: true, minimumTlsVersion: '1.2' }

  resource inbox 'queues' = [for each in inboxes: { name: each }]

  // Messages that nobody reads expire, or the queue would fill and refuse the next.
  resource outbox 'queues' = [
    for each in outboxes: {
      name: each
      properties: { defaultMessageTimeToLive: 'P14D' }
    }
  ]
}

output busId string = bus.id
output inboxes array = inboxes
output outboxes array = outboxes
output settings object = {
  FLEETWARDEN_BUS__fullyQualifiedNamespace: '${bus.name}.servicebus.windows.net'
  FLEETWARDEN_REQUESTS_QUEUE: requests
  FLEETWARDEN_EVENTS_QUEUE: events
  FLEETWARDEN_EVENT_GRID_QUEUE: eventGrid
  FLEETWARDEN_BATCHES_QUEUE: batches
  FLEETWARDEN_REJECTED_QUEUE: rejected
}
