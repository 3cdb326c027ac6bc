package view

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
)

func TestThePlanSaysWhenANodeWouldGoBack(t *testing.T) {
	skip := v1alpha1.Gate{Skip: true}
	for want, spec := range map[string]v1alpha1.OSUpgradeSpec{
		"a node's pods must be ready again within 10m; otherwise the node goes back to its old image":  {},
		"a node's pods must be ready again within 10m; otherwise the rollout halts":                    {Action: v1alpha1.ActionReboot},
		"the --after-node Job must complete within 10m; otherwise the node goes back to its old image": {RolloutOptions: v1alpha1.RolloutOptions{Gate: skip, AfterNode: "smoke-test"}},
		"off": {RolloutOptions: v1alpha1.RolloutOptions{Gate: skip}},
	} {
		spec.Gate.Timeout, spec.Soak = &metav1.Duration{Duration: 10 * time.Minute}, &metav1.Duration{}
		Equal(t, "the gate", describeGate(spec, nil)[0][1], want)
	}
}
