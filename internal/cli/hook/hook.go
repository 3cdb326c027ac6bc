// Package hook installs or removes a node's boot hook (see package programhook), by running a temporary pod on the node.
package hook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/monok8s/kubectl-monok8s/internal/cli/nodejob"
	"github.com/monok8s/kubectl-monok8s/internal/cli/ready"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
	"github.com/monok8s/kubectl-monok8s/internal/manifest/podspec"
	"github.com/monok8s/kubectl-monok8s/internal/programhook"
)

// Runner runs one operation of package programhook on a node. Verb names the operation, such as programhook.VerbInstall.
type Runner struct {
	Client            *kube.Client
	Namespace, Verb   string
	Image, PullSecret string
}

// Plan returns what r.Verb would do to a node, and changes nothing on the node. The program argument is the path, on the node, of the
// program that the hook upgrades. It is "" if the user did not pass --program.
func (r Runner) Plan(ctx context.Context, node *corev1.Node, program string) (programhook.Plan, error) {
	if !component.NodeReady(node) {
		return programhook.Plan{}, errors.New("the node is NotReady: run the command again once the node is Ready")
	}
	return r.run(ctx, node.Name, program, true)
}

// WillLabel reports whether Apply adds the managed-node label to a node. An install labels every node that lacks the label, even if the
// node already has the hook.
func (r Runner) WillLabel(node *corev1.Node) bool {
	return r.Verb == programhook.VerbInstall && !component.ManagedNode(node.Labels)
}

// Apply carries out a plan, and then labels the node as managed if WillLabel is true.
func (r Runner) Apply(ctx context.Context, node *corev1.Node, plan programhook.Plan) (err error) {
	if len(plan.Paths) > 0 {
		_, err = r.run(ctx, node.Name, plan.Program, false)
	}
	if err == nil && r.WillLabel(node) {
		err = nodejob.LabelAsManaged(ctx, r.Client, node.Name)
	}
	return err
}

func (r Runner) run(ctx context.Context, node, program string, dryRun bool) (plan programhook.Plan, err error) {
	var answer string
	stop, err := nodejob.Runner{
		Client: r.Client, What: "the hook's pod", Report: func(ready.State) {}, Ended: func(message string) { answer = message },
	}.Start(ctx, r.newJob(node, program, dryRun))
	stop()
	if err != nil {
		return plan, err
	}
	if err := json.Unmarshal([]byte(answer), &plan); err != nil {
		return plan, fmt.Errorf("cannot parse the result from the hook's pod: %w", err)
	}
	if plan.Problem != "" {
		return plan, errors.New(plan.Problem)
	}
	return plan, nil
}

func (r Runner) newJob(node, program string, dryRun bool) *batchv1.Job {
	args := []string{component.HookCommand, r.Verb, "--dry-run=" + strconv.FormatBool(dryRun)}
	if program != "" {
		args = append(args, "--program="+podspec.Literal(program))
	}
	pod := podspec.Base{Component: component.Hook, Image: r.Image, PullSecret: r.PullSecret}.Pod(corev1.Container{
		Args:            args,
		Resources:       podspec.Resources("16Mi", "128Mi"),
		SecurityContext: &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))},
	})
	pod.Spec.HostPID, pod.Spec.HostNetwork, pod.Spec.AutomountServiceAccountToken = true, true, new(false)
	podspec.MakeCritical(&pod.Spec)
	job := podspec.Job(r.Namespace, node, time.Hour, pod)
	job.Spec.TTLSecondsAfterFinished = new(int32(60)) // keep the finished pod long enough to read its result over a slow link
	return job
}
