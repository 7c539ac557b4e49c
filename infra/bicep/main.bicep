// The same deployment as the Terraform module in the folder above. A test holds the two equal.
targetScope = 'subscription'

@description('Names the resource group, the app and all else: lower-case letters, digits and hyphens, unique across Azure.')
@minLength(4)
@maxLength(24)
param name string

@description('A region that offers Flex Consumption. Pools can be in any region.')
param location string

@description('The role for each group that holds pools or a service\'s members: by name, or by id if it is in another subscription.')
param resourceGroups { *: 'observe' | 'operate' }

@description('Object ids of those who may change fleet.yaml, read state and send requests. Whoever deploys must be among them.')
@minLength(1)
param operators string[]

@description('Who is told when the app is dead or a message is lost.')
param alertEmails string[] = []

@description('Action groups of your own for the alerts.')
param actionGroupIds string[] = []

@description('Where your copy of docs/runbook.md can be read. Each alert links to its entry.')
param runbookUrl string = 'docs/runbook.md'

@description('The Key Vault secret that holds the webhook URL for notifications. The vault must use Azure RBAC.')
#disable-next-line secure-secrets-in-params // It only says where the secret is.
param notifySecret { vaultId: string, name: string }?

@description('Identities of VMs that run the agent. They may send to the events queue.')
param vmPrincipalIds string[] = []

@description('A subnet delegated to Microsoft.App/environments, from which the app reaches probes, drain hooks and private clusters.')
param subnetId string?

@description('Keeps a billed instance ready for requests, one for events and, if it is on, one for Event Grid. Without them, a message can wait two minutes.')
param alwaysReady bool = true

@description('Routes the scheduled events of this subscription to a queue that VMs cannot send to. An Azure preview.')
param eventGrid bool = false

@description('Keys of resourceGroups that hold Flexible scale sets. Once operated, VMs there can be created and deleted.')
param flexibleGroups string[] = []

@description('Subnets, load balancers, application gateways and security groups that new instances join.')
param joinScopes string[] = []

@description('AKS clusters whose user credential the app may fetch. Without Entra ID, that is an administrator\'s.')
param kubernetesClusterIds string[] = []

@description('The clusterId of each managed cluster in this subscription. Its SFC_ group is only observed.')
param serviceFabricClusterGuids string[] = []

@description('Service Bus namespaces and storage accounts outside resourceGroups whose queues are signals.')
param signalScopes string[] = []

@description('Resource ids of Log Analytics workspaces that signals query.')
param workspaceIds string[] = []

@description('Resource ids of Azure Monitor workspaces that Prometheus signals query.')
param monitorWorkspaceIds string[] = []

@description('Queues to create for the outcomes of requests.')
param replyQueues string[] = []

@description('LRS, or ZRS in a region with zones.')
param storageReplication string = 'LRS'

@description('More app settings. They cannot replace those that are set here.')
@secure()
param appSettings object = {}

@description('Tags for every resource.')
param tags object = {}

// Azure ties the name of a subscription's deployment to its first region.
var prefix = '${name}-${uniqueString(location)}'
var groupKeys = map(items(resourceGroups), each => each.key)
var ownQueues = map(['requests', 'events', 'event-grid', 'batches', 'rejected'], each => 'fleetwarden-${each}')

// Bicep has no validation of its own. Azure refuses this module, by a parameter's name, before
// anything is made. any() tells the compiler that a count is meant to be out of range sometimes.
module checks 'checks.bicep' = {
  name: '${prefix}-checks'
  params: {
    charactersNotAllowedInName: any(length(filter(
      range(0, length(name)),
      at => !contains('abcdefghijklmnopqrstuvwxyz0123456789-', substring(name, at, 1))
    )))
    alertEmailsOrActionGroupIds: any(length(concat(alertEmails, actionGroupIds)))
    flexibleGroupsNotInResourceGroups: length(filter(flexibleGroups, each => !contains(groupKeys, each)))
    replyQueuesThatAreTheAppsOwn: length(filter(replyQueues, each => contains(ownQueues, toLower(each))))
    scopesThatAreNotResourceIds: length(filter(
      concat(actionGroupIds, joinScopes, kubernetesClusterIds, signalScopes, workspaceIds, monitorWorkspaceIds),
      each => !startsWith(each, '/subscriptions/')
    ))
  }
}

resource group 'Microsoft.Resources/resourceGroups@2023-07-01' = {
  name: name
  location: location
  tags: tags
  dependsOn: [checks]
}

module identity 'identity.bicep' = {
  name: 'identity'
  scope: group
  params: { name: name, location: location, tags: tags }
}

module storage 'storage.bicep' = {
  name: 'storage'
  scope: group
  params: { name: name, location: location, tags: tags, replication: storageReplication }
}

module queues 'queues.bicep' = {
  name: 'queues'
  scope: group
  params: { name: name, location: location, tags: tags, replyQueues: replyQueues }
}

module monitoring 'monitoring.bicep' = {
  name: 'monitoring'
  scope: group
  params: {
    name: name
    location: location
    tags: tags
    emails: alertEmails
    actionGroupIds: actionGroupIds
    runbookUrl: runbookUrl
    busId: queues.outputs.busId
    queueNames: queues.outputs.inboxes
  }
}

module ownRights 'own-rights.bicep' = {
  name: '${prefix}-own-rights'
  params: {
    name: name
    app: identity.outputs.principalId
    operators: operators
    vms: vmPrincipalIds
    storageId: storage.outputs.id
    insightsId: monitoring.outputs.insightsId
    busId: queues.outputs.busId
    inboxes: queues.outputs.inboxes
    outboxes: queues.outputs.outboxes
  }
}

module roles 'roles.bicep' = {
  name: '${prefix}-roles'
  params: {
    name: name
    app: identity.outputs.principalId
    resourceGroups: resourceGroups
    flexibleGroups: flexibleGroups
    joinScopes: joinScopes
    kubernetesClusterIds: kubernetesClusterIds
    serviceFabricClusterGuids: serviceFabricClusterGuids
    signalScopes: signalScopes
    workspaceIds: workspaceIds
    monitorWorkspaceIds: monitorWorkspaceIds
  }
}

module app 'app.bicep' = {
  name: 'app'
  scope: group
  params: {
    name: name
    location: location
    tags: tags
    storageName: storage.outputs.name
    places: union(storage.outputs.settings, queues.outputs.settings)
    appSettings: union({ FLEETWARDEN_RUNBOOK_URL: runbookUrl }, appSettings)
    alwaysReady: alwaysReady
    eventGrid: eventGrid
    subnetId: subnetId
    notifySecret: notifySecret
  }
  dependsOn: [ownRights]
}

module notifyRight 'grants.bicep' = if (notifySecret != null) {
  name: '${prefix}-notify-right'
  params: {
    name: name
    grants: [
      {
        principal: app.outputs.systemPrincipalId
        role: loadYamlContent('built-in-roles.yaml')['Key Vault Secrets User']
        scope: '${notifySecret!.vaultId}/secrets/${notifySecret!.name}'
      }
    ]
  }
}

module events 'event-grid.bicep' = if (eventGrid) {
  name: 'event-grid'
  scope: group
  params: { name: name, tags: tags, busName: last(split(queues.outputs.busId, '/')) }
}

// azd keeps these in its environment, where the first tells it where to publish.
output AZURE_RESOURCE_GROUP string = group.name
output APP_URL string = app.outputs.url
output APP_PRINCIPAL_ID string = identity.outputs.principalId
output SERVICE_BUS_URL string = 'https://${queues.outputs.settings.FLEETWARDEN_BUS__fullyQualifiedNamespace}'
output FLEETWARDEN_CONFIG string = storage.outputs.settings.FLEETWARDEN_CONFIG
output FLEETWARDEN_STATE string = storage.outputs.settings.FLEETWARDEN_STATE
output FLEETWARDEN_BUS__fullyQualifiedNamespace string = queues.outputs.settings.FLEETWARDEN_BUS__fullyQualifiedNamespace
