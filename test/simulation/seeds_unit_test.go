//go:build unit

package simulation

const fullSimulation = false

const simulatedSites, quickYears = 10, 4
