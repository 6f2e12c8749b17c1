param suffix string
param location string
param tags object
param identityId string
param packageContainerUrl string
param settings object
param nodeVersion string
param instanceMemoryMB int
param httpConcurrency int
param maximumInstances int
param rollingUpdates bool

@description('Instances by scale group: `http`, or `function:<name>`.')
param alwaysReady object

// An array or object, such as MCP_SERVERS, becomes its JSON.
var settingList = map(items(settings), setting => { name: setting.key, value: string(setting.value) })

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: 'plan-${suffix}'
  location: location
  tags: tags
  kind: 'functionapp'
  sku: { name: 'FC1', tier: 'FlexConsumption' }
  properties: { reserved: true }
}

resource site 'Microsoft.Web/sites@2023-12-01' = {
  name: 'func-${suffix}'
  location: location
  tags: union(tags, { 'azd-service-name': 'agent' })
  kind: 'functionapp,linux'
  identity: { type: 'UserAssigned', userAssignedIdentities: { '${identityId}': {} } }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    keyVaultReferenceIdentity: identityId
    siteConfig: {
      minTlsVersion: '1.2'
      appSettings: filter(settingList, setting => !empty(setting.value))
    }
    functionAppConfig: {
      runtime: { name: 'node', version: nodeVersion }
      // Missing from the types of this API version, which accepts it.
      #disable-next-line BCP037
      siteUpdateStrategy: { type: rollingUpdates ? 'RollingUpdate' : 'Recreate' }
      deployment: {
        storage: {
          type: 'blobContainer'
          value: packageContainerUrl
          authentication: { type: 'UserAssignedIdentity', userAssignedIdentityResourceId: identityId }
        }
      }
      scaleAndConcurrency: {
        instanceMemoryMB: instanceMemoryMB
        maximumInstanceCount: maximumInstances
        triggers: { http: { perInstanceConcurrency: httpConcurrency } }
        alwaysReady: map(
          filter(items(alwaysReady), group => group.value > 0),
          group => { name: group.key, instanceCount: group.value }
        )
      }
    }
  }
}

resource noPublishingPassword 'Microsoft.Web/sites/basicPublishingCredentialsPolicies@2023-12-01' = {
  parent: site
  name: 'scm'
  properties: { allow: false }
}

output name string = site.name
output url string = 'https://${site.properties.defaultHostName}'
