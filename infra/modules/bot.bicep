import { encodeGuid } from 'guid.bicep'

param name string
param tags object
param endpoint string
param appId string

@description('The managed identity that is the bot; empty when an app registration is.')
param identityId string

param signInAppId string

@description('Each OAuth connection\'s name with its scopes.')
param connections object

var entraWithFederatedCredentials = 'c00b44ab-5e16-c44c-af26-2fd5bc55eb18'
var botTokenStore = '9ExAW52n_ky4ZiS_jhpJIQ'
var subjectId = guid(resourceGroup().id, name)

resource bot 'Microsoft.BotService/botServices@2022-09-15' = {
  name: name
  location: 'global'
  tags: tags
  kind: 'azurebot'
  sku: { name: 'S1' }
  properties: {
    displayName: name
    endpoint: endpoint
    msaAppId: appId
    #disable-next-line use-resource-id-functions
    msaAppTenantId: tenant().tenantId
    msaAppType: empty(identityId) ? 'SingleTenant' : 'UserAssignedMSI'
    msaAppMSIResourceId: empty(identityId) ? null : identityId
  }
}

resource teams 'Microsoft.BotService/botServices/channels@2022-09-15' = {
  parent: bot
  name: 'MsTeamsChannel'
  location: 'global'
  properties: { channelName: 'MsTeamsChannel', properties: { isEnabled: true } }
}

@batchSize(1)
resource oauth 'Microsoft.BotService/botServices/connections@2022-09-15' = [
  for connection in items(connections): {
    parent: bot
    name: connection.key
    location: 'global'
    properties: {
      serviceProviderId: entraWithFederatedCredentials
      serviceProviderDisplayName: 'AAD v2 with Federated Credentials'
      clientId: signInAppId
      scopes: connection.value
      parameters: [
        { key: 'ClientId', value: signInAppId }
        { key: 'TenantId', value: tenant().tenantId }
        { key: 'UniqueIdentifier', value: subjectId }
        { key: 'TokenExchangeUrl', value: 'api://botid-${appId}' }
      ]
    }
  }
]

output name string = bot.name

@description('The subject of the federated credential that lets the token service act as the sign-in app.')
output signInSubject string = '/eid1/c/pub/t/${encodeGuid(tenant().tenantId)}/a/${botTokenStore}/${subjectId}'
