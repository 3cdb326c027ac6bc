//go:build unit

package simulation

const fullSimulation = false

const simulatedSites = 10
