//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// These tests run on the stand-in distribution, under systemd. hack/cluster gives it its first version, and a data folder that has been moved.
const (
	firstK3s, patchK3s, minorK3s = "v1.34.3+k3s1", "v1.34.4+k3s1", "v1.35.0+k3s1"
	k3sData                      = "/data/moved k3s"
	etcdFolder                   = k3sData + "/server/db/etcd"
)

type distribution struct{ boards }

// k3sRelease is described in the stand-in's source.
type k3sRelease struct {
	Version string
	Format  int
	AddOns  string
	Dies    bool
}

// newDistribution follows the README's quick start. The board's deadline and the hook's patience are shortened to `wait` seconds.
func newDistribution(t *testing.T, wait int, nodes ...string) distribution {
	d := distribution{boards{Live: NewLive(t), t: t}}
	d.Plugin("install", "controller", "agent", "--image", d.Image, "--wait=false").Want(0)
	d.Plugin("hook", "install", "--yes").Want(0, "has the hook for /usr/local/bin/k3s", "!bash")
	for _, node := range nodes {
		d.On(node, fmt.Sprintf(`echo PATIENCE=%d >/etc/monok8s/boot-hook.conf; cd /etc/systemd/system; mkdir -p monok8s-boot-deadline.timer.d
			printf '[Timer]\nOnBootSec=\nOnBootSec=%ds\n' >monok8s-boot-deadline.timer.d/soon.conf`, wait, 2*wait))
		d.settlesOn(node, firstK3s)
	}
	return d
}

func (d distribution) eventually(condition func() error) {
	d.t.Helper()
	EventuallyWithin(d.t, 12*time.Minute, func() error { time.Sleep(2 * time.Second); return condition() })
}

// shows waits for what "kubectl get" prints, through any outage of the API server.
func (d distribution) shows(what, path string, parts ...string) {
	d.t.Helper()
	d.eventually(func() error {
		return d.Kubectl("get", what, "--request-timeout=5s", "-o=jsonpath="+path).Is(0, parts...)
	})
}

func (d distribution) settlesOn(node, version string) {
	d.t.Helper()
	d.shows("osnode/"+node, "{.status.version} {..reason}", version+" SlotIdle")
	d.On(node, `/etc/stand-in/kubectl --kubeconfig /etc/stand-in/admin.kubeconfig get --raw /readyz; test "$(stat -c %F /usr/local/bin/k3s)" = "regular file"`)
}

func (d distribution) program(release k3sRelease) []byte {
	build := Must(os.ReadFile(filepath.Join(Root(), "bin", "standin")))(d.t)
	return append(append(build, 0), Must(json.Marshal(release))(d.t)...)
}

func (d distribution) catalogOf(release k3sRelease) string {
	program := d.program(release)
	return File(d.t, strings.ReplaceAll(Catalog(d.serve(&Served{Content: program})+"/k3s", program), NewVersion, release.Version))
}

// begin starts a rollout, and returns its plan.
func (d distribution) begin(name string, release k3sRelease, flags ...string) string {
	d.t.Helper()
	start := d.Plugin(append([]string{"upgrade", "start", "stable", "--yes", "--wait=false", "--soak=10s", "--gate-timeout=1m", "--name", name, "--catalog", d.catalogOf(release)}, flags...)...)
	start.Want(0)
	return strings.Join(strings.Fields(start.Err.String()), " ")
}

// ends waits for a rollout's result, checks its message and cause, and aborts it if it has halted.
func (d distribution) ends(name, phase string, parts ...string) {
	d.t.Helper()
	var result string
	d.eventually(func() error {
		result = d.Kubectl("get", "osupgrade", name, "--request-timeout=5s", "-o=jsonpath={.status.phase}: {.status.message}; cause: {..haltedBy.cause}").Out.String()
		if !strings.HasPrefix(result, "Failed") && !strings.HasPrefix(result, "Succeeded") {
			return fmt.Errorf("upgrade %s has not ended: %s", name, result)
		}
		return nil
	})
	d.t.Log(result)
	Contains(d.t, result, append(parts, phase+": ")...)
	d.noCordons()
	if phase == "Failed" {
		d.Plugin("upgrade", "abort", name).Want(0)
	}
}

// writeInTrial stores an object while a node is on trial, and returns a function that says whether the object still exists.
func (d distribution) writeInTrial(upgrade string) func() bool {
	d.shows("osupgrade/"+upgrade, "{.status.message}", "is verifying")
	d.Kubectl("create", "configmap", "in-"+upgrade).Want(0)
	return func() bool { return d.Get("{.metadata.name}", "--ignore-not-found", "configmap", "in-"+upgrade) != "" }
}

// addOn returns a workload in kube-system that runs on one node, and whose pod runs the given command.
func addOn(kind, node, command string) string {
	strategy := map[string]string{"Deployment": `"strategy":{"type":"Recreate"},`}[kind]
	return fmt.Sprintf(`{"apiVersion":"apps/v1","kind":%q,"metadata":{"name":"proxy","namespace":"kube-system"},"spec":{%s"selector":{"matchLabels":{"app":"proxy"}},
		"template":{"metadata":{"labels":{"app":"proxy"}},"spec":{"nodeSelector":{"kubernetes.io/hostname":%q},"terminationGracePeriodSeconds":1,
		"volumes":[{"name":"tmp","emptyDir":{}}],"containers":[{"name":"c","image":"localhost/busybox:test","command":["sh","-c",%q]}]}}}}`, kind, strategy, node, command)
}

// withAddOn upgrades the cluster to a release that has a working add-on, and returns that add-on's broken revision.
func (d distribution) withAddOn(kind, node string, flags ...string) (broken string) {
	d.t.Helper()
	name := "with-" + strings.ToLower(kind) + "-on-" + node
	d.Kubectl("delete", "-n=kube-system", "daemonsets,deployments", "--all").Want(0)
	d.begin(name, k3sRelease{Version: firstK3s, Format: 1, AddOns: addOn(kind, node, "exec sleep 99999")}, append(flags, "--reinstall")...)
	d.ends(name, "Succeeded")
	d.Kubectl("rollout", "status", "-n=kube-system", kind+"/proxy").Want(0)
	return addOn(kind, node, "exit 1")
}

func (d distribution) newerData() string {
	return d.On("node-1", `cd '`+etcdFolder+`'; for f in monok8s-*/member/format; do [ ! -e "$f" ] || echo "${f%-????????/*}: $(cat "$f")"; done; ls -d monok8s-copy 2>/dev/null || true`)
}

func TestServerThatFailsAMinorUpgradeGetsItsDataBack(t *testing.T) {
	d := newDistribution(t, 150, "node-1")
	// An agent replaces the hook that an earlier build wrote.
	d.Run("cp", filepath.Join(Root(), "internal/programhook/testdata/f05b1af/boot-hook"), d.Dir).Want(0)
	d.On("node-1", "cp "+d.Dir+"/boot-hook /etc/monok8s/; rm /etc/monok8s/distribution-lib.sh /etc/systemd/system/*/monok8s-program-watch.service")
	d.Kubectl("apply", "-n=kube-system", "-f", File(t, addOn("DaemonSet", "node-1", "exec sleep 99999"))).Want(0)
	d.Kubectl("rollout", "status", "-n=kube-system", "daemonset/proxy").Want(0)

	plan := d.begin("minor", k3sRelease{Version: minorK3s, Format: 2, AddOns: addOn("DaemonSet", "node-1", "exit 1")})
	Contains(t, plan, "copies "+etcdFolder+"/member before its trial", "because the minor version changes", "!point of no return")
	survives := d.writeInTrial("minor")
	d.ends("minor", "Failed", "(RolledBack): the cluster's state went back to ", etcdFolder+"/monok8s-newer-", "pod kube-system/proxy-", "!a fault remains", "cause: Image")
	d.settlesOn("node-1", firstK3s)
	Equal(t, "whether a write from the trial is still there", survives(), false)
	Equal(t, "the newer data", d.newerData(), "monok8s-newer-"+minorK3s+": 2")
	Equal(t, "the unpacked versions, and that of the CNI plugin", d.On("node-1", `cd '`+k3sData+`/data'; ls -d ????????????????* | wc -l; cni/bridge; current/bin/k3s`),
		fmt.Sprintf("1\nk3s version %s (stand-in)\nk3s version %[1]s (stand-in)", firstK3s))
}

func TestLoneServerComesBackFromADrillAFailedTrialAndARollback(t *testing.T) {
	d := newDistribution(t, 60, "node-1")
	d.begin("same-format", k3sRelease{Version: patchK3s, Format: 1}, "--drill")
	survives := d.writeInTrial("same-format")
	d.ends("same-format", "Succeeded", "the drill has passed", "!state went back")
	Equal(t, "whether a write from the trial is still there", survives(), true)
	Equal(t, "the newer data", d.newerData(), "")

	Contains(t, d.begin("drill", k3sRelease{Version: patchK3s, Format: 2}, "--drill"), "if the old version cannot start on the newer data")
	d.ends("drill", "Succeeded", "the drill has passed", "the cluster's state went back")
	d.begin("dies", k3sRelease{Version: patchK3s, Format: 3, Dies: true})
	d.ends("dies", "Failed", "(RolledBack): the cluster's state went back", "had not started its API server", "cause: Image")
	d.settlesOn("node-1", firstK3s)

	d.begin("good", k3sRelease{Version: patchK3s, Format: 2})
	d.ends("good", "Succeeded", "1 of 1 node upgraded")
	Contains(t, d.newerData(), patchK3s+": 2", patchK3s+": 3", "!copy")
	d.Plugin("upgrade", "rollback", "--yes", "--wait=false", "--name=back").Want(0)
	d.ends("back", "Failed", "came back with "+patchK3s, firstK3s+" had not started its API server", "!state went back")
	d.settlesOn("node-1", patchK3s)
}

// cutPower is a boot-hook.conf that ends the boot once before each change that the hook makes. A cut in the copy ends the trial, so the
// trial is then armed again. The node's process 1 cannot be killed from inside, so a forced reboot stands for the power cut.
const cutPower = `PATIENCE=60
if [ "${1:-}" = begin-trial ]; then
  changes=0
  arm_again() {
    command rm -rf $slots/last-trial
    command cp -a /data/armed-notes $slots/last-trial
    : >"$(readlink $slots/last-trial/marker)"
    command ln -f $slots/a $program
    echo again >$slots/armed
  }
  change() {
    changes=$((changes + 1))
    if { [ $phase = copy ] && [ $changes = "$(cat /data/cut-copy)" ]; } || { [ $phase = restore ] && ! grep -qxF "$phase: $*" /data/cuts; }; then
      [ $phase = restore ] || echo $((changes + 1)) >/data/cut-copy
      echo "$phase: $*" >>/data/cuts
      [ $phase = restore ] || arm_again
      exec systemctl reboot --force --force
    fi
    command "$@"
  }
  if [ -e /usr/local/bin/.monok8s-slots/armed ]; then
    phase=copy; [ -e /data/armed-notes ] || cp -a /usr/local/bin/.monok8s-slots/last-trial /data/armed-notes
  else
    phase=restore
  fi
  for tool in mv cp mkdir rm rmdir ln; do eval "$tool() { change $tool \"\$@\"; }"; done
fi
`

func TestLoneServerSurvivesAPowerCutAtEachStepOfTheCopyAndTheRestore(t *testing.T) {
	d := newDistribution(t, 60, "node-1")
	d.Kubectl("create", "configmap", "before").Want(0)
	Check(t, os.WriteFile(filepath.Join(d.Dir, "cut"), []byte(cutPower), 0o600))
	d.On("node-1", "cp "+d.Dir+"/cut /etc/monok8s/boot-hook.conf; echo 1 >/data/cut-copy")
	d.begin("minor", k3sRelease{Version: minorK3s, Format: 2, Dies: true})
	d.ends("minor", "Failed", "(RolledBack): the cluster's state went back")
	d.settlesOn("node-1", firstK3s)
	d.Kubectl("get", "configmap", "before").Want(0)
	Equal(t, "the newer data", d.newerData(), "monok8s-newer-"+minorK3s+": 2")
	cuts := d.On("node-1", "cat /data/cuts")
	t.Log(cuts)
	Contains(t, cuts, "copy: cp -a", "copy: mv", "restore: mv --backup", "restore: mv -T --backup")
}

func TestThreeServersKeepWorkingWhenTheLastOneFailsItsTrial(t *testing.T) {
	d := newDistribution(t, 60, "node-1", "node-2", "node-3")
	Equal(t, "shared datastores", d.Get("{..datastore.shared}", "osnodes"), "true true true")
	Contains(t, d.begin("last", k3sRelease{Version: patchK3s, Format: 2}, "--drill", "--selector=kubernetes.io/hostname=node-3"), "!copies")
	d.ends("last", "Failed", firstK3s+" did not start on the cluster's data, so the node returned to "+patchK3s)
	d.settlesOn("node-3", patchK3s)
	for _, node := range []string{"node-1", "node-2", "node-3"} {
		Contains(t, d.On(node, "curl --silent http://127.0.0.1:2379/health"), `"health":"true"`)
	}
}

func TestAddOnThatTheNewVersionBreaksSendsTheServerBack(t *testing.T) {
	d := newDistribution(t, 90, "node-1", "node-2")
	onlyTheServer := "--selector=kubernetes.io/hostname=node-1"
	// After its server's reboot, the other node's kubelet may take a minute to watch its pods again.
	const slowGate = "--gate-timeout=2m"
	for _, test := range [][2]string{{"DaemonSet", "node-2"}, {"Deployment", "node-1"}} {
		name := "breaks-on-" + test[1]
		plan := d.begin(name, k3sRelease{Version: patchK3s, Format: 1, AddOns: d.withAddOn(test[0], test[1], onlyTheServer)}, slowGate)
		Equal(t, "whether the plan names a pod that stays", strings.Contains(plan, "Stays: kube-system/proxy-"), test[0] == "Deployment")
		d.ends(name, "Failed", "halted by node node-1 (RolledBack)", "pod kube-system/proxy-", "!state went back", "cause: Image")
	}

	// After a restore, the worker must run the add-on's old pod again, and not only appear to.
	broken := d.withAddOn("Deployment", "node-2", onlyTheServer)
	starts := d.On("node-2", "grep -c 'the stand-in' /var/log/k3s.log")
	d.Feed(strings.ReplaceAll(addOn("DaemonSet", "node-2", "exec sleep 99999"), "proxy", "watcher")).Run("kubectl", "create", "-f", "-").Want(0)
	d.Kubectl("rollout", "status", "-n=kube-system", "daemonset/watcher").Want(0)
	d.begin("minor", k3sRelease{Version: minorK3s, Format: 2, AddOns: broken}, slowGate)
	// A real kube-proxy refuses the API server's Service after a restore, until it is restarted.
	d.shows("osupgrade/minor", "{.status.message}", "is verifying")
	const refuse = " FORWARD -d 10.241.0.1 -p tcp --syn -j REJECT"
	d.On("node-2", "iptables -I"+refuse)
	d.eventually(func() error {
		return d.Kubectl("get", "pods", "-n=kube-system", "-l=app=watcher", "-o=jsonpath={..restartCount}").Is(0, "1")
	})
	d.On("node-2", "iptables -D"+refuse)
	d.ends("minor", "Failed", "the cluster's state went back", "pod kube-system/proxy-")
	d.eventually(func() error { return d.Kubectl("exec", "-n=kube-system", "deployment/proxy", "--", "true").Is(0) })
	Equal(t, "starts of the worker's service before the restore, and after", starts+" "+d.On("node-2", "grep -c 'the stand-in' /var/log/k3s.log"), "1 2")
}
