//go:build unit

package policy

const simulatedSites = 10
