// Package deploy holds the files that muster is deployed and watched with.
package deploy

import _ "embed"

// Alerts is the file of alerting rules that each head's Prometheus loads.
//
//go:embed alerts.yml
var Alerts string
