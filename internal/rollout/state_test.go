package rollout

import (
	"testing"

	"github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestTheDiagramHasEveryState(t *testing.T) { testenv.CheckDiagram(t, "A node's states", handlers) }
