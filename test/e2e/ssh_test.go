//go:build e2e

package e2e

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

const (
	sshdPods  = "-l=app.kubernetes.io/component=sshd"
	shellPods = "-l=app.kubernetes.io/component=ssh"
	node1     = "root@10.240.0.101"
	proxy     = "-oProxyCommand=kubectl monok8s ssh --stdio %h"
)

// stock returns a function that builds the arguments for a standard OpenSSH client. The client remembers host keys until the test ends.
func stock(t *testing.T) func(key string, args ...string) []string {
	knownHosts := filepath.Join(t.TempDir(), "known_hosts")
	return func(key string, args ...string) []string {
		return append([]string{
			"-F", "none", "-i", key, "-oIdentitiesOnly=yes", "-oBatchMode=yes",
			"-oStrictHostKeyChecking=accept-new", "-oUserKnownHostsFile=" + knownHosts,
		}, args...)
	}
}

func read(t *testing.T, path string) string { return string(Must(os.ReadFile(path))(t)) }

func TestSSHDServesStockClients(t *testing.T) {
	l, client := NewLive(t), stock(t)
	key, restricted, stranger := l.KeyPair("$(touch /host/var/owned) `id`"), l.KeyPair("restricted"), l.KeyPair("stranger")
	keys := "\ufeff# our keys\r\n" + strings.TrimSpace(read(t, key+".pub")) + "\r\n\r\n" + `command="echo forced" ` + strings.TrimSpace(read(t, restricted+".pub"))
	l.Plugin("install", "sshd", "--image", l.Image, "--authorized-keys", File(t, keys), "--sshd-node=node-1", "--sshd-node=node-2", "--sshd-host-port=2222").
		Want(0, "2 keys", "sshd is ready")

	l.Run("ssh", client(key, "-p2222", node1, "ls /host/var /host/etc/passwd")...).Want(0, "lib", "!owned")
	Equal(t, "a forced command", l.Run("ssh", client(restricted, "-p2222", node1, "id")...).Want(0), "forced\n")
	l.Run("ssh", client(stranger, "-p2222", node1, "true")...).Want(255, "Permission denied (publickey)")
	l.Run("ssh", client(key, "-p2222", "-oPreferredAuthentications=password,keyboard-interactive", node1, "true")...).Want(255, "Permission denied (publickey)")

	data := make([]byte, 100_000_000)
	_, _ = rand.Read(data)
	sent, back := File(t, string(data)), filepath.Join(t.TempDir(), "back")
	l.Run("scp", client(key, proxy, sent, "root@node-2:/host/var/tmp/big")...).Want(0)
	l.Feed("get /host/var/tmp/big "+back).Run("sftp", client(key, proxy, "-b", "-", "root@node-2")...).Want(0)
	Equal(t, "what came back", Checksum([]byte(read(t, back))), Checksum(data))
	Contains(t, "sha256:"+l.On("node-2", "sha256sum /var/tmp/big; rm /var/tmp/big"), Checksum(data))
	l.Run("rsync", "-e", "ssh '"+strings.Join(client(key, proxy), "' '")+"'", File(t, "small"), "root@node-2:/host/var/tmp/small").Want(0)
	Equal(t, "what rsync sent", l.On("node-2", "cat /var/tmp/small"), "small")

	binary := string(data[:1<<20])
	as := asUser(l, "ssh-user", "ssh")
	Equal(t, "a pipe", Checksum([]byte(l.Feed(binary).Run("kubectl", "monok8s", "ssh", "node-1", as, "-i", key, "--", "cat").Want(0))), Checksum([]byte(binary)))
	Equal(t, "arguments", l.Plugin("ssh", "node-2", "-i", key, "--", "printf", "%s|", "a b", "$(id)", "it's").Want(0), "a b|$(id)|it's|")
	l.Plugin("ssh", "node-2", "-i", key, "--", "hostname; exit 42").Want(42, "node-2")
	l.Plugin("ssh", "node-2", "-i", stranger, "--", "true").Want(255, "Permission denied", "could not log in on node-2. If sshd accepted none of your keys")
	l.Plugin("ssh", "node-2", "-i", key, "--", "echo its own >&2; exit 255").Want(255, "its own", "!your keys")
	l.Plugin("ssh", "node-3").Want(255, `no node "node-3"`)

	// The host key must stay the same after the pod is deleted and sshd is reinstalled.
	l.Kubectl("delete", "pods", sshdPods).Want(0)
	l.Plugin("uninstall", "--yes").Want(0)
	l.Plugin("install", "sshd", "--image", l.Image, "--authorized-keys", key+".pub", "--sshd-node=node-1", "--sshd-host-port=2222").Want(0)
	l.Run("ssh", client(key, "-p2222", node1, "true")...).Want(0, "!Warning")

	// Replace the host key on the node, so that it differs from the key that the pod published. Both the plugin and the standard OpenSSH
	// client must refuse to connect.
	l.On("node-1", "cd /var/lib/monok8s/sshd; rm *; ssh-keygen -q -t ed25519 -N '' -f ssh_host_ed25519_key")
	l.Plugin("ssh", "node-1", "-i", key, "--", "echo in").Want(255, "!in\n")
	l.Run("ssh", client(key, "-p2222", node1, "true")...).Want(255)
}

// hold starts a long sleep on a node, through the ssh command in args, and returns once the remote command is running.
func hold(l Live, args ...string) *Process {
	l.T.Helper()
	run := l.Start("kubectl", append(args, "--", "echo running; sleep 777")...)
	run.Out.Await(l.T, "running")
	return run
}

func TestSSHKeysAreRevoked(t *testing.T) {
	l, client := NewLive(t), stock(t)
	kept, revoked := l.KeyPair("kept"), l.KeyPair("revoked")
	l.Plugin("install", "sshd", "--image", l.Image, "--sshd-node=node-1", "--sshd-host-port=2222",
		"--authorized-keys", File(t, read(t, kept+".pub")+read(t, revoked+".pub"))).Want(0)
	open := hold(l, "monok8s", "ssh", "node-1", "-i", revoked)

	l.Plugin("install", "sshd", "--authorized-keys", revoked).Want(2, "line 1: this is a private key")
	l.Plugin("install", "sshd", "--authorized-keys", kept+".pub").Want(0, "kept", "!revoked")
	l.Run("ssh", client(revoked, "-p2222", node1, "true")...).Want(255, "Permission denied")
	Contains(t, l.On("node-1", "ps -eo args"), "!sleep 777")
	open.Want(255)
	l.Run("ssh", client(kept, "-p2222", node1, "true")...).Want(0)

	l.PowerOff("node-1")
	l.Plugin("install", "sshd", "--authorized-keys", revoked+".pub").Want(1, "old sshd pod on node-1 may still accept the old SSH keys")
	l.Plugin("ssh", "node-1").Want(255, "the kubelet on node-1", "ssh -p 2222 root@10.240.0.101")
}

func TestSSHNeedsNoInstallAndLeavesNoPod(t *testing.T) {
	l := NewLive(t)
	gone := func() error { return l.Kubectl("get", "pods,jobs", shellPods).Is(0, "No resources") }
	ssh := []string{"monok8s", "ssh", "node-2", "--image", l.Image}
	l.Kubectl("cordon", "node-2").Want(0)
	l.Kubectl("taint", "node", "node-2", "keep=out:NoExecute").Want(0)
	t.Cleanup(func() {
		l.Kubectl("uncordon", "node-2").Want(0)
		l.Kubectl("taint", "node", "node-2", "keep-").Want(0)
	})
	l.Run("kubectl", append(ssh, "--", "hostname")...).Want(0, "node-2")
	l.Run("kubectl", append(ssh, asUser(l, "visitor", "ssh", "ssh --temporary"), "--", "true")...).Want(0)
	Eventually(t, gone)

	doomed := l
	doomed.Shell = l.With("TMPDIR=" + t.TempDir()) // the process is killed below, so the test must remove its temporary files
	killed := hold(doomed, ssh...)
	Equal(t, "its mount of /var, which CRI-O may refuse", l.Get(`{..volumes[?(@.name=="host-var")].hostPath.path}`, "pods", shellPods), "")
	Check(t, killed.Process.Kill())
	Eventually(t, gone)

	// The time to live includes the pod's start and the login, which can take 20 seconds on a busy machine.
	hold(l, append(ssh, "--ttl=45s")...).Want(255)
	Eventually(t, gone)
}

func TestSSHUnderDiskPressure(t *testing.T) {
	l := NewLive(t)
	config := filepath.Join(l.Dir, "node-2", "kubelet.yaml")
	usual := read(t, config)
	reboot := func(content, pressure string) {
		Check(t, os.WriteFile(config, []byte(content), 0o600))
		l.Cluster("stop", "node-2").Want(0)
		l.Cluster("start", "node-2").Want(0)
		Eventually(t, func() error {
			return Holds(l.Get(`{.status.conditions[?(@.type=="DiskPressure")].status}{.status.conditions[?(@.type=="Ready")].status}`, "node", "node-2"), pressure+"True")
		})
	}
	// A kubelet under disk pressure deletes every image that is neither in use nor pinned. The command "image load" pins our image.
	l.Plugin("image", "load", "node-2", "--yes", "--archive", filepath.Join(Root(), "dist", "image.tar")).Want(0)
	t.Cleanup(func() { l.Kubectl("label", "node", "node-2", "monok8s.io/node-control-").Want(0) })
	t.Cleanup(func() { reboot(usual, "False") })
	reboot(strings.Replace(usual, "nodefs.available: 0%", "nodefs.available: 99.99%", 1), "True")
	l.Plugin("ssh", "node-2", "--image", l.Image, "--", "hostname").Want(0, "node-2")
}

func TestSSHTakesPatches(t *testing.T) {
	l := NewLive(t)
	limit := File(t, `{kind: Job, metadata: {name: monok8s-ssh}, spec: {template: {spec: {containers: [{name: ssh, resources: {limits: {cpu: 0.5}}}]}}}}`)
	l.Plugin("install", "--image", l.Image, "--patch", limit, "--wait=false").Want(0)
	hold(l, "monok8s", "ssh", "node-1")
	Equal(t, "its limit", l.Get("{.items[0].spec.containers[0].resources.limits.cpu}", "pods", shellPods), "500m")
}

func TestSSHSaysWhyItCannotStart(t *testing.T) {
	l := NewLive(t)
	l.Plugin("ssh", "node-1", "--image=localhost/missing:1").Want(255, "cannot pull image localhost/missing:1", "--image")
	l.Kubectl("create", "namespace", "strict").Want(0)
	l.Kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=baseline").Want(0)
	l.Plugin("ssh", "node-1", "-n", "strict").Want(255, "Pod Security level baseline", "kubectl label")
	l.Plugin("ssh", "node-1", "--stdio").Want(255, "install sshd")
}

func TestSSHGivesATerminalOnAHostWithoutBash(t *testing.T) {
	l := NewLive(t)
	l.On("node-1", "mv /usr/bin/bash /usr/bin/bash.away")
	t.Cleanup(func() { l.On("node-1", "mv /usr/bin/bash.away /usr/bin/bash") })

	// The program script(1) gives the plugin a terminal. Before the plugin starts, tty(1) prints the terminal's name, so that the test can
	// resize the terminal.
	keyboard, keys, err := os.Pipe()
	Check(t, err)
	defer keyboard.Close()
	defer keys.Close()
	user := l.Shell
	user.Stdin = keyboard
	session := user.Start("script", "-qefc", "tty; exec kubectl monok8s ssh node-1 --image "+l.Image, "/dev/null")
	press := func(text, answer string) {
		t.Helper()
		Must(io.WriteString(keys, text))(t)
		session.Out.Await(t, answer)
	}
	session.Out.Await(t, "# ")
	press("echo $SHELL@$(hostname)\n", "/bin/sh@node-1")
	l.Run("stty", "-F", strings.Fields(session.Out.String())[0], "rows", "31", "cols", "113").Want(0)
	press("until stty size | grep 113; do sleep 0.1; done\n", "31 113")
	press("sh -c 'echo asleep$((1+1)); sleep 600'\n", "asleep2")
	press("\x03", "^C")
	press("exit 7\n", "exit 7")
	Equal(t, "exit code", session.Code(), 7)
}
