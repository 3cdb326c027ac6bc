package agent

import (
	"testing"

	"github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestTheDiagramHasEveryState(t *testing.T) {
	testenv.CheckDiagram(t, "The agent's states", handlers)
}
