param name string
param location string
param tags object
param principalId string

// The same names as in shared/storage/names.ts.
var tables = ['conversations', 'people', 'ledger']
var queues = ['wake', 'wake-poison', 'threat-protection', 'threat-protection-poison']
var containers = ['files']

var packageContainer = 'deployments'

// The Functions host needs Owner on blobs, where it keeps its keys and leases.
var roles = {
  'Storage Blob Data Owner': 'b7e6dc6d-f1e8-4753-8033-0f276bb0955b'
  'Storage Queue Data Contributor': '974c5e8b-45b9-4653-ba55-5f855dd0fb88'
  'Storage Table Data Contributor': '0a9a7e1f-b9d0-4cc4-a60d-0319b160aaa3'
}

resource account 'Microsoft.Storage/storageAccounts@2023-05-01' = {
  name: name
  location: location
  tags: tags
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: {
    allowSharedKeyAccess: false
    allowBlobPublicAccess: false
    defaultToOAuthAuthentication: true
    minimumTlsVersion: 'TLS1_2'
    supportsHttpsTrafficOnly: true
  }

  resource tableService 'tableServices' = {
    name: 'default'
    resource table 'tables' = [for item in tables: { name: item }]
  }

  resource queueService 'queueServices' = {
    name: 'default'
    resource queue 'queues' = [for item in queues: { name: item }]
  }

  resource blobService 'blobServices' = {
    name: 'default'
    // Soft delete would retain erased files.
    properties: { deleteRetentionPolicy: { enabled: false } }
    resource container 'containers' = [for item in concat(containers, [packageContainer]): { name: item }]
  }
}

resource access 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for role in items(roles): {
    name: guid(account.id, principalId, role.value)
    scope: account
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role.value)
      principalId: principalId
      principalType: 'ServicePrincipal'
    }
  }
]

var endpoints = account.properties.primaryEndpoints

// Without the trailing slash, as the Functions documentation writes them.
output endpoints object = {
  blob: take(endpoints.blob, length(endpoints.blob) - 1)
  queue: take(endpoints.queue, length(endpoints.queue) - 1)
  table: take(endpoints.table, length(endpoints.table) - 1)
}
output packageContainerUrl string = '${endpoints.blob}${packageContainer}'
