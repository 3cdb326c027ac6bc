//go:build !unit

package rollout

// fullSimulation has each simulation run 10,000 seeds. `make unit` runs only the first 500.
const fullSimulation = true
