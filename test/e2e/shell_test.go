//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

const auditLog = "/var/lib/monok8s/sshd/audit.log"

// dialNode1 logs in to the sshd on host port 2222 of node-1 with Go's SSH client, and accepts any host key.
func dialNode1(user string, auth ...ssh.AuthMethod) (*ssh.Client, error) {
	return ssh.Dial("tcp", strings.TrimPrefix(node1, "root@")+":2222", &ssh.ClientConfig{
		User: user, Auth: auth, HostKeyCallback: func(string, net.Addr, ssh.PublicKey) error { return nil },
	})
}

func TestShellCommandsRunAsOnTheNodeAndAreLogged(t *testing.T) {
	l := NewLive(t)
	on := func(command string) *Process { return l.Plugin("ssh", "node-1", "--image", l.Image, "--", command) }
	l.On("node-1", "mkdir -p /var/lib/monok8s/sshd; head -c 1048576 /dev/zero >"+auditLog)
	on("dd if=/dev/zero of=/dev/null bs=200M count=1; cmp /proc/self/cgroup /proc/1/cgroup; cat /proc/self/oom_score_adj").Want(0, "1+0 records out", "0\n", "!differ", "!-99")
	on("setsid nohup sleep 778 >/dev/null 2>&1 &").Want(0)
	on("echo '\x1b[2J\n\"\u202e'").Want(0)
	Eventually(t, func() error { return l.Kubectl("get", "pods", shellPods).Is(0, "No resources") })
	Contains(t, l.On("node-1", "ps -eo args; pkill -x -f 'sleep 778'"), "sleep 778")

	log := l.On("node-1", "cat "+auditLog+"; wc -c "+auditLog+".1")
	user := l.Kubectl("auth", "whoami", "-o", "jsonpath={..username}").Want(0)
	Contains(t, log, `Z "SHA256:`, " Kubernetes user "+user+`" "login from 127.0.0.1"`, `" "'/bin/sh' '-c' 'setsid nohup sleep 778`, `\x1b[2J\x0a\"\xe2\x80\xae`, "1048576 ", "!\x1b")
	Equal(t, "lines", strings.Count(log, "\n"), 6)
}

func TestShellWorksAndWarnsIfTheAuditLogsDiskIsFull(t *testing.T) {
	l, folder := NewLive(t), filepath.Dir(auditLog)
	l.On("node-1", "mkdir -p "+folder+"; mount -t tmpfs -o size=1 full "+folder+"; cat /dev/zero >"+folder+"/filler || true")
	t.Cleanup(func() { l.On("node-1", "umount --lazy "+folder) })
	l.Plugin("ssh", "node-1", "--image", l.Image, "--", "hostname").Want(0, "node-1\n", "this is not in the node's audit log")
}

// Sessions that start together all find the log full. Only one of them may rotate it, or the second would replace the old lines.
func TestShellSessionsThatStartTogetherLoseNoLineOfTheAuditLog(t *testing.T) {
	const rounds, sessionsPerRound = 10, 8
	l := NewLive(t)
	key := l.KeyPair("ana")
	l.Plugin("install", "sshd", "--image", l.Image, "--authorized-keys", key+".pub", "--sshd-node=node-1", "--sshd-host-port=2222").Want(0)
	l.On("node-1", "rm -f "+auditLog)
	signer := Must(ssh.ParsePrivateKey([]byte(read(t, key))))(t)
	client := Must(dialNode1("root", ssh.PublicKeys(signer)))(t)
	t.Cleanup(func() { _ = client.Close() })
	Eventually(t, func() error { return Holds(l.On("node-1", "cat "+auditLog+" || true"), "login from") })

	// A line this long takes more than one write, so the lines of two sessions could also be mixed.
	command := ": " + strings.Repeat("x", 4090)
	for range rounds {
		l.On("node-1", "head -c 1048576 /dev/zero >"+auditLog)
		var sessions errgroup.Group
		for range sessionsPerRound {
			sessions.Go(func() error {
				session, err := client.NewSession()
				if err != nil {
					return err
				}
				return session.Run(command)
			})
		}
		Check(t, sessions.Wait())
		Equal(t, "bytes in the rotated log", l.On("node-1", "wc -c <"+auditLog+".1"), "1048576")
		Equal(t, "whole lines in the new log", strings.Count(l.On("node-1", "cat "+auditLog)+"\n", ` ana" "`+command+"\"\n"), sessionsPerRound)
	}

	// A session that hangs while it holds the lock must not keep others out, or out of the log.
	l.On("node-1", "setsid flock "+filepath.Dir(auditLog)+" sleep 779 >/dev/null 2>&1 & until pgrep -x -f 'sleep 779'; do sleep 0.1; done")
	t.Cleanup(func() { l.On("node-1", "pkill -x -f 'sleep 779'") })
	Check(t, Must(client.NewSession())(t).Run(": beside a hung session"))
	Contains(t, l.On("node-1", "tail -n 1 "+auditLog), ": beside a hung session")
}

func TestShellNeedsNoPodNetworkAndFitsAQuota(t *testing.T) {
	l := NewLive(t)
	l.On("node-1", "mv /usr/lib/cni/bridge /usr/lib/cni/away")
	t.Cleanup(func() { l.On("node-1", "mv /usr/lib/cni/away /usr/lib/cni/bridge") })
	l.Plugin("ssh", "node-1", "--image", l.Image, "--", "true").Want(0)
	l.Kubectl("create", "quota", "cpu", "--hard=limits.cpu=4").Want(0)
	t.Cleanup(func() { l.Kubectl("delete", "quota", "cpu").Want(0) })
	l.Kubectl("wait", "--for=jsonpath={.status.hard}", "quota/cpu").Want(0)

	listening := func() string { return l.On("node-1", "ss -Hltn | awk '{print $4}' | grep -v ^127.0.0.1: | sort") }
	before := listening()
	hold(l, "monok8s", "ssh", "node-1", "--image", l.Image)
	Equal(t, "the ports that the node's network can reach", listening(), before)
}

func TestShellCopiesLandOnTheNodeOrFail(t *testing.T) {
	l, client := NewLive(t), stock(t)
	key := l.KeyPair("ana $(id) \"x\"")
	l.Plugin("install", "sshd", "--image", l.Image, "--authorized-keys", key+".pub", "--sshd-node=node-1", "--sshd-host-port=2222").Want(0)
	l.On("node-1", "mkdir -p '/var/new disk'; mount -t tmpfs disk '/var/new disk'")
	t.Cleanup(func() { l.On("node-1", "umount '/var/new disk'") })
	scp := func(to string) *Process {
		return l.Run("scp", client(key, proxy, File(t, "content"), "root@node-1:"+to)...)
	}
	for _, lost := range []string{"/host/var/new disk/file", "file", "/etc/hosts", "/var/file"} {
		scp(lost).Want(1)
	}
	scp("/tmp/landed").Want(0)
	_, err := dialNode1("x\r\nAccepted publickey for root from forged port 1\r\n")
	Contains(t, fmt.Sprint(err), "unable to authenticate")
	l.Plugin("cp", "-i", key, File(t, "content"), "node-1:/var/new disk/").Want(0, "copied")
	Equal(t, "what the node has", l.On("node-1", "cat /tmp/landed '/var/new disk/file'"), "contentcontent")
	Contains(t, l.On("node-1", "cat "+auditLog), ` ana $(id) \"x\"" "/usr/lib/openssh/sftp-server"`, ` ana $(id) \"x\"" "login from `, `'receive' '/var/new disk/'`, "!forged")
}

func TestShellCopiesBothWaysAndACutLeavesTheOldTarget(t *testing.T) {
	l, dir := NewLive(t), t.TempDir()
	data, back := Noise(1, 200_000), filepath.Join(dir, "back")
	sent := File(t, string(data))
	cp := func(args ...string) *Process {
		return l.Start("kubectl", append([]string{"monok8s", "cp", "--image", l.Image}, args...)...)
	}
	cp(sent, "node-2:/var/tmp/big").Want(0, "195.3 MiB copied")
	cp("node-2:/var/tmp/big", back).Want(0)
	Equal(t, "what came back", Checksum([]byte(read(t, back))), Checksum(data))

	l.On("node-2", "echo old >/var/tmp/old")
	Check(t, os.WriteFile(back, []byte("old"), 0o600))
	for _, paths := range [][]string{{sent, "node-2:/var/tmp/old"}, {"node-2:/var/tmp/big", back}} {
		cut := cp(paths...)
		// Freeze the node's copy process as soon as it starts, kill the sshd session, and then let the copy process continue.
		l.On("node-2", `until pkill -STOP -x -f 'kubectl-monok8s node-copy .*'; do :; done; pkill -KILL -f '^sshd: root'; pkill -CONT -f '^kubectl-monok8s node-copy' || true`)
		cut.Want(2, "the connection to node-2 broke")
	}
	Equal(t, "the old targets", l.On("node-2", "cat /var/tmp/old; rm /var/tmp/big")+read(t, back), "oldold")
	Equal(t, "files on this machine", len(Must(os.ReadDir(dir))(t)), 1)
	Eventually(t, func() error { return Holds(l.On("node-2", "ls -A /var/tmp"), "!.monok8s") })

	cp("-r", "node-2:/etc/apt", dir).Want(0)
	cp("-r", filepath.Join(dir, "apt"), "node-2:/var/tmp").Want(0)
	l.On("node-2", "diff -r /etc/apt /var/tmp/apt")

	l.On("node-2", "cd /var/tmp; mkdir -p mounts/disk; touch source mounts/bound; mount --bind source mounts/bound; mount -t tmpfs disk mounts/disk")
	l.Run("sh", "-ec", `cd "$0"; mkdir -p mounts/disk/new; echo one >mounts/bound; echo two >mounts/disk/new/file`, dir).Want(0)
	cp("-r", filepath.Join(dir, "mounts"), "node-2:/var/tmp").Want(0, "mounts/bound is a mount point")
	Equal(t, "the mounted files", l.On("node-2", "cd /var/tmp; cat source mounts/disk/new/file; umount mounts/*"), "one\ntwo")

	temporary := t.TempDir()
	l.With("TMPDIR="+temporary).Run("sh", "-c", `kubectl monok8s ssh -l kubernetes.io/hostname=node-2 --image "$0" -- yes | head -1`, l.Image).Want(0, "node-2: y", "broken pipe")
	Equal(t, "files left in the temporary folder", len(Must(os.ReadDir(temporary))(t)), 0)
}

func TestShellOnManyNodesNamesThoseThatFail(t *testing.T) {
	l := NewLive(t)
	l.PowerOff("node-3")
	run := l.Plugin("ssh", "-l", "kubernetes.io/hostname", "--image", l.Image, "--", `printf 'a\033[2J\nlast'; echo oh >&2; [ $(hostname) = node-1 ] || exit 7`)
	run.Want(1, "the command failed on 2 of 3 nodes", "  node-2: exit code 7\n", "  node-3: node node-3 is down", "node-1: oh\n", "!pods/log")
	for _, node := range []string{"node-1", "node-2"} {
		Contains(t, run.Out.String(), node+`: a\x1b[2J`+"\n", node+": last\n", "!oh")
	}
	l.Plugin("ssh", "-l", "kubernetes.io/hostname=node-1", "--parallel=1", asUser(l, "many", "ssh", "ssh --temporary", "ssh -l"), "--image", l.Image, "--", "hostname").Want(0, "node-1: node-1")
	l.Plugin("ssh", "-l", "no=node", "--", "true").Want(255, fmt.Sprintf("no node matches %q", "no=node"))
}
