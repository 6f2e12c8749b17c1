// The whole service, in one resource group. docs/deploy.md describes the parameters and what they cost.

@description('Distinguishes this deployment from others in the same resource group.')
@minLength(1)
param environmentName string = 'prod'

@description('A region that offers Flex Consumption.')
@metadata({ azd: { type: 'location' } })
param location string = resourceGroup().location

@description('The recipient of alerts. If empty, they appear only in the portal.')
param alertEmail string = ''

@description('Requests /api/health every 5 minutes, and alerts if the app does not respond.')
param availabilityAlert bool = true

@description('The resource id of an Azure OpenAI account to use. If empty, one is created, with the model below.')
param existingOpenAiId string = ''

@description('The deployment to create, or the one to use in the existing account.')
param modelDeployment string = 'chat'

@description('Under azd, an existing deployment keeps its model unless this is set.')
param modelName string = 'gpt-6.1-terra'

param modelVersion string = '2026-10-26'
param modelSku string = 'GlobalStandard'

@description('In thousands of tokens a minute. Under azd, the default is lowered to the remaining quota.')
@minValue(1)
param modelCapacity int = 500

param modelLocation string = location

@description('Streams the model\'s text before the content filter has checked it, instead of in checked blocks.')
param asynchronousFilter bool = false

@description('Screens messages, files and tool results with Prompt Shields.')
param contentSafety bool = true

param contentSafetyLocation string = location

@description('Turns on the Agent 365 gateway and its threat protection.')
param agent365 bool = false

@description('An app registration or blueprint to be the bot. If empty, the managed identity is the bot.')
param botAppId string = ''

@description('The app registration that users sign in to. If empty, no OAuth connection is created.')
param signInAppId string = ''

@description('OAuth connections for your own MCP servers: each name with its scopes, separated by spaces.')
param oauthConnections object = {}

@description('Further settings from docs/settings.md. For a secret, give a Key Vault reference.')
param appSettings object = {}

@description('Use 24 in a region where Flex Consumption does not offer 26.')
@allowed(['24', '26'])
param nodeVersion string = '26'

@allowed([512, 2048, 4096])
param instanceMemoryMB int = 2048

@description('Concurrent requests per instance. A turn mostly waits, so this is far above the default of 16.')
@minValue(1)
@maxValue(1000)
param httpConcurrency int = 100

@description('Always-ready instances for messages.')
@minValue(0)
param alwaysReadyHttp int = 1

@description('Always-ready instances for approved actions and recovery.')
@minValue(0)
param alwaysReadyWake int = 1

@minValue(1)
@maxValue(1000)
param maximumInstances int = 40

@description('Drains instances during a deployment, so that their turns continue. If false, Azure kills them.')
param rollingUpdates bool = true

var suffix = uniqueString(resourceGroup().id, environmentName)
var tags = { 'azd-env-name': environmentName }

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: 'id-${suffix}'
  location: location
  tags: tags
}

var principalId = identity.properties.principalId
var appId = empty(botAppId) ? identity.properties.clientId : botAppId

module storage 'modules/storage.bicep' = {
  name: 'storage-${suffix}'
  params: { name: 'st${suffix}', location: location, tags: tags, principalId: principalId }
}

module monitoring 'modules/monitoring.bicep' = {
  name: 'monitoring-${suffix}'
  params: { suffix: suffix, location: location, tags: tags, principalId: principalId, alertEmail: alertEmail }
}

var openAiName = 'oai-${suffix}'
var openAiId = empty(existingOpenAiId)
  ? resourceId('Microsoft.CognitiveServices/accounts', openAiName)
  : existingOpenAiId
var openAiPath = split(openAiId, '/')

module openAi 'modules/model-account.bicep' = if (empty(existingOpenAiId)) {
  name: 'openai-${suffix}'
  params: {
    name: openAiName
    location: modelLocation
    tags: tags
    deploymentName: modelDeployment
    modelName: modelName
    modelVersion: modelVersion
    modelSku: modelSku
    modelCapacity: modelCapacity
    asynchronousFilter: asynchronousFilter
  }
}

module openAiAccess 'modules/ai-access.bicep' = {
  name: 'openai-access-${suffix}'
  scope: resourceGroup(openAiPath[2], openAiPath[4])
  params: { accountName: openAiPath[8], role: 'Cognitive Services OpenAI User', principalId: principalId }
  dependsOn: [openAi]
}

var shieldName = 'cs-${suffix}'

module shield 'modules/content-safety.bicep' = if (contentSafety) {
  name: 'shield-${suffix}'
  params: { name: shieldName, location: contentSafetyLocation, tags: tags }
}

module shieldAccess 'modules/ai-access.bicep' = if (contentSafety) {
  name: 'shield-access-${suffix}'
  params: { accountName: shieldName, role: 'Cognitive Services User', principalId: principalId }
  dependsOn: [shield]
}

var hasAgent365Connection = agent365 && !empty(signInAppId)
// A bot with a registration of its own can exchange only tokens that were issued for that registration.
var hasSsoConnection = hasAgent365Connection && (empty(botAppId) || toLower(signInAppId) == toLower(botAppId))

var connections = union(
  hasAgent365Connection ? { agent365: 'ea9ffc3e-8a23-4a7d-836d-234d7c7565c1/.default' } : {},
  hasSsoConnection ? { sso: 'api://botid-${appId}/access_as_user' } : {},
  oauthConnections
)

// The app reads an empty value as "not set".
var settings = {
  AzureWebJobsStorage__credential: 'managedidentity'
  AzureWebJobsStorage__clientId: identity.properties.clientId
  AzureWebJobsStorage__blobServiceUri: storage.outputs.endpoints.blob
  AzureWebJobsStorage__queueServiceUri: storage.outputs.endpoints.queue
  AzureWebJobsStorage__tableServiceUri: storage.outputs.endpoints.table
  // The host reads a whole body before the app can check its token, and by default accepts 100 MB from anyone.
  FUNCTIONS_REQUEST_BODY_SIZE_LIMIT: '1000000'
  // Caps V8's young generation, which otherwise grows to 64 MB while the SDKs load.
  NODE_OPTIONS: '--max-semi-space-size=16'
  AZURE_CLIENT_ID: identity.properties.clientId
  BOT_APP_ID: appId
  BOT_TENANT_ID: tenant().tenantId
  BOT_OAUTH_CONNECTION: hasAgent365Connection ? 'agent365' : ''
  BOT_SSO_CONNECTION: hasSsoConnection ? 'sso' : ''
  AZURE_OPENAI_ENDPOINT: 'https://${openAiAccess.outputs.subdomain}.openai.azure.com'
  AZURE_OPENAI_DEPLOYMENT: modelDeployment
  CONTENT_SAFETY_ENDPOINT: contentSafety ? 'https://${shieldName}.cognitiveservices.azure.com' : ''
  AGENT365_ENDPOINT: agent365 ? 'https://agent365.svc.cloud.microsoft' : ''
  APPLICATIONINSIGHTS_CONNECTION_STRING: monitoring.outputs.connectionString
  APPLICATIONINSIGHTS_AUTHENTICATION_STRING: 'ClientId=${identity.properties.clientId};Authorization=AAD'
}

module app 'modules/app.bicep' = {
  name: 'app-${suffix}'
  params: {
    suffix: suffix
    location: location
    tags: tags
    identityId: identity.id
    packageContainerUrl: storage.outputs.packageContainerUrl
    settings: union(settings, appSettings)
    nodeVersion: nodeVersion
    instanceMemoryMB: instanceMemoryMB
    httpConcurrency: httpConcurrency
    maximumInstances: maximumInstances
    rollingUpdates: rollingUpdates
    alwaysReady: { http: alwaysReadyHttp, 'function:wake': alwaysReadyWake }
  }
}

module availability 'modules/availability.bicep' = if (availabilityAlert) {
  name: 'availability-${suffix}'
  params: {
    suffix: suffix
    location: location
    tags: tags
    healthUrl: '${app.outputs.url}/api/health'
    insightsId: monitoring.outputs.insightsId
    actionGroupId: monitoring.outputs.actionGroupId
  }
}

module bot 'modules/bot.bicep' = {
  name: 'bot-${suffix}'
  params: {
    // A bot's app id cannot be changed, so another id makes another bot.
    name: 'bot-${uniqueString(suffix, toLower(botAppId))}'
    tags: tags
    endpoint: '${app.outputs.url}/api/messages'
    appId: appId
    identityId: empty(botAppId) ? identity.id : ''
    signInAppId: signInAppId
    connections: empty(signInAppId) ? {} : connections
  }
}

// azd keeps these in its environment. None is a secret.
output APP_NAME string = app.outputs.name
output APP_URL string = app.outputs.url
output BOT_NAME string = bot.outputs.name
output BOT_APP_ID string = appId
output BOT_TENANT_ID string = tenant().tenantId
output IDENTITY_PRINCIPAL_ID string = principalId
output SIGN_IN_SUBJECT string = bot.outputs.signInSubject
