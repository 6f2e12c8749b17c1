// Alerts when /api/health does not respond. An app that cannot start logs none of the events in monitoring.bicep.
param suffix string
param location string
param tags object
param healthUrl string
param insightsId string
param actionGroupId string

// West Europe and East US.
var probeLocations = ['emea-nl-ams-azr', 'us-va-ash-azr']

resource test 'Microsoft.Insights/webtests@2022-06-15' = {
  name: 'health-${suffix}'
  location: location
  tags: union(tags, { 'hidden-link:${insightsId}': 'Resource' })
  kind: 'standard'
  properties: {
    SyntheticMonitorId: 'health-${suffix}'
    Name: 'health'
    Kind: 'standard'
    Enabled: true
    Frequency: 300
    // Longer than the 30 s that the platform allows for a cold start.
    Timeout: 60
    RetryEnabled: true
    Locations: map(probeLocations, id => { Id: id })
    Request: { RequestUrl: healthUrl, HttpVerb: 'GET' }
    ValidationRules: { ExpectedHttpStatusCode: 200 }
  }
}

resource rule 'Microsoft.Insights/metricAlerts@2018-03-01' = {
  name: 'app.unavailable-${suffix}'
  location: 'global'
  tags: tags
  properties: {
    description: 'The app does not respond at /api/health. See docs/troubleshooting.md.'
    enabled: true
    severity: 0
    scopes: [test.id, insightsId]
    evaluationFrequency: 'PT1M'
    windowSize: 'PT5M'
    criteria: {
      'odata.type': 'Microsoft.Azure.Monitor.WebtestLocationAvailabilityCriteria'
      webTestId: test.id
      componentId: insightsId
      failedLocationCount: length(probeLocations)
    }
    actions: [{ actionGroupId: actionGroupId }]
  }
}
