//go:build unit

package rollout

const fullSimulation = false
