package notify

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

func TestOutboxOfFormat1OpensWhole(t *testing.T) {
	sample := strings.TrimSpace(string(Must(os.ReadFile("testdata/outbox-1.json"))(t)))
	box := Must(readOutbox(&corev1.ConfigMap{Data: map[string]string{"outbox-1.json": sample}}, nil))(t)
	Equal(t, "the outbox, written again", string(Must(json.Marshal(box))(t)), sample)

	box.queue([]Event{{ID: "1f0c5d7e9a3b2468", Event: started}, {ID: "new", Event: halted}})
	var pending []string
	for _, e := range box.Pending {
		pending = append(pending, e.ID)
	}
	Equal(t, "the pending events", strings.Join(pending, " "), "8b7a6c5d4e3f2a10 new")
}
