//go:build !unit

package simulation

// fullSimulation makes each simulation run with 10,000 seeds. `make unit` sets the build tag "unit", and runs only the first 500.
const fullSimulation = true

const simulatedSites, quickYears = 100, 32
