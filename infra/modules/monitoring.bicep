param suffix string
param location string
param tags object
param principalId string
param alertEmail string

// Log lines rather than metrics: the host forwards a line at once, and a buffered metric is lost if its instance crashes.
var alerts = [
  { event: 'turn.failed', severity: 2, title: 'A turn failed' }
  { event: 'threat_report.undelivered', severity: 1, title: 'A threat report ran out of retries' }
  // Either event can block all answers without logging turn.failed.
  { event: 'teams.not_accepted', severity: 1, title: 'A message could not be stored' }
  { event: 'shield.unavailable', severity: 1, title: 'Prompt Shields did not respond' }
]

var monitoringMetricsPublisher = '3913510d-42f4-4e42-8a64-420c390055eb'

resource workspace 'Microsoft.OperationalInsights/workspaces@2023-09-01' = {
  name: 'log-${suffix}'
  location: location
  tags: tags
  properties: { sku: { name: 'PerGB2018' }, retentionInDays: 30 }
}

resource insights 'Microsoft.Insights/components@2020-02-02' = {
  name: 'appi-${suffix}'
  location: location
  tags: tags
  kind: 'web'
  properties: { Application_Type: 'web', WorkspaceResourceId: workspace.id, DisableLocalAuth: true }
}

resource access 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(insights.id, principalId, monitoringMetricsPublisher)
  scope: insights
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', monitoringMetricsPublisher)
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

resource operators 'Microsoft.Insights/actionGroups@2023-01-01' = {
  name: 'ag-${suffix}'
  location: 'global'
  tags: tags
  properties: {
    enabled: true
    groupShortName: 'teams-agent'
    emailReceivers: empty(alertEmail) ? [] : [{ name: 'operator', emailAddress: alertEmail, useCommonAlertSchema: true }]
  }
}

resource rules 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = [
  for alert in alerts: {
    name: '${alert.event}-${suffix}'
    location: location
    tags: tags
    kind: 'LogAlert'
    properties: {
      displayName: alert.title
      description: 'The app logged ${alert.event}. See docs/troubleshooting.md.'
      enabled: true
      severity: alert.severity
      scopes: [workspace.id]
      evaluationFrequency: 'PT5M'
      // Longer than the frequency, so that a line which is ingested late is still seen.
      windowSize: 'PT15M'
      autoMitigate: true
      // A new workspace may not have the table yet.
      skipQueryValidation: true
      criteria: {
        allOf: [
          {
            query: 'AppTraces | where Message contains_cs \'"event":"${alert.event}"\''
            timeAggregation: 'Count'
            operator: 'GreaterThan'
            threshold: 0
            failingPeriods: { numberOfEvaluationPeriods: 1, minFailingPeriodsToAlert: 1 }
          }
        ]
      }
      actions: { actionGroups: [operators.id] }
    }
  }
]

// With local authentication off, this identifies the destination and grants no access.
output connectionString string = insights.properties.ConnectionString
output insightsId string = insights.id
output actionGroupId string = operators.id
