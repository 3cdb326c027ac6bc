package integration

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"k8s.io/client-go/rest"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	build "github.com/monok8s/kubectl-monok8s/internal/version"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
	"github.com/monok8s/kubectl-monok8s/pkg/controller"
)

// health requests a path from the health listener, and formats the response as "CODE BODY". It returns an error unless that text contains
// each string in `parts`. A leading "!" negates a string.
func (s server) health(t *testing.T, path string, parts ...string) error {
	t.Helper()
	return Holds(request(t, http.MethodGet, "http://"+s.log.Address(t, "health")+path, "", ""), parts...)
}

func (s server) awaitReady(t *testing.T) {
	t.Helper()
	Eventually(t, func() error { return s.health(t, "/readyz", "200 ok\n") })
}

func TestAnOutageFailsReadinessAlone(t *testing.T) {
	r := newRollout(t, "a")
	r.proxy.Outage()
	s := r.serveWith(controller.Options{ErrorThreshold: 1})
	Eventually(t, func() error { return s.health(t, "/readyz", "500", "[-]api failed: cannot reach") })
	Check(t, s.health(t, "/healthz", "200 ok\n"))
	r.proxy.Meddle(nil)
	s.awaitReady(t)

	r.faults.Store("a", stopsBefore(v1alpha1.AgentBooted))
	r.start("u", "")
	r.await("u", "Running a=Rebooting,cordoned")
	r.proxy.Outage()
	r.faults.Clear()
	Throughout(t, time.Minute, func() error { return s.health(t, "/healthz", "200 ok\n") })
	Check(t, s.health(t, "/readyz", "500", "[-]api"))
	Contains(t, s.log.String(), "no longer leading")
	r.proxy.Meddle(nil)
	s.awaitReady(t)
	r.await("u", "Succeeded a=Succeeded")
	Check(t, s.stop())
}

func TestReadinessNamesWhatIsMissing(t *testing.T) {
	c := newCluster(t)
	c.install("--image", image, "--skip-crds").Want(0)
	s := c.serve()
	notReady := func(reason string) {
		t.Helper()
		Eventually(t, func() error { return s.health(t, "/readyz", "500", "[+]api ok", reason) })
		Check(t, s.health(t, "/healthz", "200 ok\n"))
	}
	notReady("CRD osupgrades.monok8s.io is missing")
	c.kubectlIn(foreignCRD, "create", "-f", "-").Want(0)
	notReady("CRD osupgrades.monok8s.io was not installed by monok8s")
	Check(t, s.stop())

	c.kubectl("delete", "crd", "--all").Want(0)
	c.install("--skip-crds=false").Want(0)
	c.kubectl("patch", "clusterrole", "monok8s-controller", "--type=json", "-p", `[{"op":"test","path":"/rules/4/resources/0","value":"nodes"},{"op":"remove","path":"/rules/4"}]`).Want(0)
	s = c.serve()
	notReady("cannot list nodes: nodes is forbidden")
	c.install("--force-conflicts").Want(0)
	s.awaitReady(t)
}

func TestRepeatedFailuresTripLiveness(t *testing.T) {
	r := newRollout(t, "a")
	r.proxy.Meddle(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if IsWrite(req) {
			http.Error(w, "expired", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, req)
	})
	s := r.serveWith(controller.Options{NoLeaderElection: true, ErrorThreshold: 3})
	r.start("u", "")
	Eventually(t, func() error {
		return s.health(t, "/healthz", "500", "[-]error-rate", "osupgrade/u", "[+]stuck-reconcile ok")
	})
	Contains(t, s.log.String(), "rejects this pod's credentials", "liveness check started failing")
}

func TestOneReplicaWorksAndTheOtherTakesOver(t *testing.T) {
	r := newRollout(t, "a", "b")
	leader := r.shell.Start(Plugin(t, build.String()), "serve", "--health-addr=0", "--control-addr=0")
	leader.Err.Await(t, "msg=leading")
	standby := r.serveWith(controller.Options{})
	standby.awaitReady(t)
	r.faults.Store("b", stopsBefore(v1alpha1.AgentBooted))
	r.start("u", "")
	r.await("u", "Running a=Succeeded b=Rebooting,cordoned")
	Contains(t, standby.log.String(), "!leading", "!changed phase")

	// Freeze the leader until the standby takes over. The old leader then wakes up believing that it still leads, and must not act.
	Check(t, leader.Process.Signal(syscall.SIGSTOP))
	standby.log.Await(t, "msg=leading")
	Check(t, leader.Process.Signal(syscall.SIGCONT))
	r.faults.Clear()
	r.await("u", "Succeeded a=Succeeded b=Succeeded")
	standby.log.Await(t, "node=b phase=Succeeded")
	Contains(t, leader.Err.String(), "node=a phase=Succeeded", "!node=b phase=Succeeded")

	leader.Err.Await(t, "no longer leading")
	Check(t, standby.stop())
	Eventually(t, func() error {
		return Holds(fmt.Sprintf("(%d terms)", strings.Count(leader.Err.String(), "msg=leading")), "(2 terms)")
	})
	Check(t, leader.Process.Signal(syscall.SIGTERM))
	leader.Want(0, "controller stopped")
	Equal(t, "holder", r.kubectl("get", "lease", "monok8s-controller", "-o", "jsonpath={.spec.holderIdentity}").Want(0), "")
}

// This test does not run in parallel, so that every new goroutine belongs to the controller.
func TestRunLeavesNothingBehind(t *testing.T) {
	c := Borrow(t)
	Install(t, c.Client, component.Controller)
	config := rest.CopyConfig(c.Config)
	config.Dial = nil
	before, running := rest.CopyConfig(config), goleak.IgnoreCurrent()

	var log Buffer
	stop := Background(t, func(ctx context.Context) error {
		return controller.Run(ctx, config, controller.Options{HealthAddr: "127.0.0.1:0", ControlAddr: "127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(&log, nil))})
	})
	log.Await(t, "msg=leading")
	Check(t, stop())
	goleak.VerifyNone(t, running)
	if !reflect.DeepEqual(config, before) {
		t.Fatalf("Run has changed its config: got %v, want %v", config, before)
	}
	Contains(t, log.String(), `"listener stopped" listener=health`, `"listener stopped" listener=control`)
}

func TestServeRefusesBadFlagsAtOnce(t *testing.T) {
	c := newCluster(t)
	taken := Listen(t, "127.0.0.1").Addr().String()
	cert, _ := keyPair(t, "one")
	_, otherKey := keyPair(t, "other")
	for flag, args := range map[string][]string{
		"--health-addr " + taken:  {"--health-addr", taken},
		"--control-addr " + taken: {"--control-addr", taken},
		`--health-addr "8080"`:    {"--health-addr", "8080"},
		"go together":             {"--tls-cert-file", cert},
		"--tls-cert-file /none":   {"--tls-cert-file", "/none", "--tls-private-key-file", otherKey},
		"does not match":          {"--tls-cert-file", cert, "--tls-private-key-file", otherKey},
		"--error-threshold 101":   {"--error-threshold", "101"},
		"--stuck-after":           {"--stuck-after", "0s"},
	} {
		c.run(append([]string{"serve", "--health-addr=0", "--control-addr=0"}, args...)...).Want(2, flag)
	}
}
