param name string
param location string
param tags object
param storageName string
param alwaysReady bool
param eventGrid bool
param subnetId string?

@description('The settings that say where the config, the state and the queues are.')
param places object

@secure()
param appSettings object

#disable-next-line secure-secrets-in-params // It only says where the secret is.
param notifySecret object?

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' existing = {
  name: name
}

resource insights 'Microsoft.Insights/components@2020-02-02' existing = {
  name: name
}

resource storage 'Microsoft.Storage/storageAccounts@2023-01-01' existing = {
  name: storageName
}

var clientId = identity.properties.clientId
var identitySettings = {
  AZURE_CLIENT_ID: clientId
  APPLICATIONINSIGHTS_CONNECTION_STRING: insights.properties.ConnectionString
  APPLICATIONINSIGHTS_AUTHENTICATION_STRING: 'Authorization=AAD;ClientId=${clientId}'
  FLEETWARDEN_BUS__credential: 'managedidentity'
  FLEETWARDEN_BUS__clientId: clientId
  AzureWebJobsStorage__accountName: storageName
  AzureWebJobsStorage__credential: 'managedidentity'
  AzureWebJobsStorage__clientId: clientId
}
var notifySettings = notifySecret == null
  ? {}
  : {
      FLEETWARDEN_NOTIFY_URL: '@Microsoft.KeyVault(VaultName=${last(split(notifySecret!.vaultId, '/'))};SecretName=${notifySecret!.name})'
    }
// The host prefers AzureWebJobsStorage to the identity, even if it is empty, and then cannot start.
var settings = filter(
  items(union(appSettings, places, identitySettings, notifySettings)),
  each => toLower(each.key) != 'azurewebjobsstorage'
)

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: name
  location: location
  tags: tags
  kind: 'functionapp'
  sku: { name: 'FC1', tier: 'FlexConsumption' }
  properties: { reserved: true }
}

resource app 'Microsoft.Web/sites@2023-12-01' = {
  name: name
  location: location
  tags: union(tags, { 'azd-service-name': 'app' })
  kind: 'functionapp,linux'
  // The system's identity only resolves Key Vault references.
  identity: { type: 'SystemAssigned, UserAssigned', userAssignedIdentities: { '${identity.id}': {} } }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    virtualNetworkSubnetId: subnetId
    siteConfig: { appSettings: map(settings, each => { name: each.key, value: each.value }) }
    functionAppConfig: {
      runtime: { name: 'python', version: '3.12' }
      deployment: {
        storage: {
          type: 'blobContainer'
          value: '${storage.properties.primaryEndpoints.blob}package'
          authentication: { type: 'UserAssignedIdentity', userAssignedIdentityResourceId: identity.id }
        }
      }
      scaleAndConcurrency: {
        instanceMemoryMB: 2048
        maximumInstanceCount: 40
        alwaysReady: map(
          alwaysReady ? concat(['handle_request', 'handle_event'], eventGrid ? ['handle_event_grid'] : []) : [],
          each => { name: 'function:${each}', instanceCount: 1 }
        )
      }
    }
  }

  resource publishing 'basicPublishingCredentialsPolicies' = {
    name: 'scm'
    properties: { allow: false }
  }
}

output url string = 'https://${app.properties.defaultHostName}'
output systemPrincipalId string = app.identity.principalId
