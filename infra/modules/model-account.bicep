// Version 2025-06-01 is newer than the Bicep that CI can install, so its two resources are not type-checked.
param name string
param location string
param tags object
param deploymentName string
param modelName string
param modelVersion string
param modelSku string
param modelCapacity int
param asynchronousFilter bool

var policyName = 'asynchronous'
var harmCategories = ['Hate', 'Sexual', 'Selfharm', 'Violence']
var enforced = { enabled: true, blocking: true }

// The filters of Microsoft.DefaultV2.
var contentFilters = concat(
  map(harmCategories, category => union(enforced, { name: category, severityThreshold: 'Medium', source: 'Prompt' })),
  map(harmCategories, category => union(enforced, { name: category, severityThreshold: 'Medium', source: 'Completion' })),
  [
    union(enforced, { name: 'Jailbreak', source: 'Prompt' })
    union(enforced, { name: 'Protected Material Text', source: 'Completion' })
    { name: 'Protected Material Code', source: 'Completion', enabled: true, blocking: false }
  ]
)

// Azure upgrades accounts of kind OpenAI to this kind, and deploying the older kind would roll that back.
#disable-next-line BCP081
resource account 'Microsoft.CognitiveServices/accounts@2025-06-01' = {
  name: name
  location: location
  tags: tags
  kind: 'AIServices'
  sku: { name: 'S0' }
  identity: { type: 'SystemAssigned' }
  properties: {
    allowProjectManagement: true
    // Entra tokens are accepted only at a subdomain of the account's own.
    customSubDomainName: name
    disableLocalAuth: true
    publicNetworkAccess: 'Enabled'
  }
}

#disable-next-line BCP081
resource policy 'Microsoft.CognitiveServices/accounts/raiPolicies@2025-06-01' = if (asynchronousFilter) {
  parent: account
  name: policyName
  properties: { basePolicyName: 'Microsoft.DefaultV2', mode: 'Asynchronous_filter', contentFilters: contentFilters }
}

resource deployment 'Microsoft.CognitiveServices/accounts/deployments@2023-05-01' = {
  parent: account
  name: deploymentName
  sku: { name: modelSku, capacity: modelCapacity }
  properties: {
    model: { format: 'OpenAI', name: modelName, version: modelVersion }
    raiPolicyName: asynchronousFilter ? policyName : null
  }
  dependsOn: [policy]
}
