package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/cli/portforward"
	"github.com/monok8s/kubectl-monok8s/internal/kube"
)

// Session is one run of ssh.
type Session struct {
	// Command, if it is not empty, is run instead of a login shell. A single element is a command line for /bin/sh. Several elements are
	// a program and its arguments, which are passed without shell expansion.
	Command []string
	// InPod runs Command inside the sshd pod's container, instead of in the node's namespaces.
	InPod bool
	// Terminal requests a pseudo-terminal on the node.
	Terminal bool
	// Batch keeps ssh from prompting for a passphrase. Set it when several sessions run at once.
	Batch bool

	In       io.Reader
	Out, Err io.Writer
}

// loggedInEnv names an environment variable that holds a file path. After logging in to the installed sshd, ssh creates that file through
// its LocalCommand option. The file is needed because exit code 255 can mean either a failed login or a failed remote command. If the file
// is missing, the login failed.
const loggedInEnv = "MONOK8S_LOGGED_IN"

// hostAlias is the host name under which the node's host key is listed in the temporary known_hosts file.
const hostAlias = "monok8s-node"

// run connects the user's ssh client to the target, and returns ssh's exit code.
func (t *Target) run(ctx context.Context, shell Runner, s Session) (int, error) {
	var conn *portforward.Conn
	var pinErr, dialErr error
	if err := kube.Together(
		func() error { pinErr = t.pin(ctx); return nil },
		func() error { conn, dialErr = t.Dial(ctx); return nil },
	); conn != nil {
		defer conn.Close()
	} else if err != nil {
		return 0, err
	}
	if err := cmp.Or(pinErr, dialErr); err != nil {
		return 0, err
	}

	dir, err := os.MkdirTemp("", "monok8s-ssh-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	// ssh connects to a local loopback port, which is relayed to the port-forward. A ProxyCommand is not used, because ssh would start it
	// through a shell, and the new process would have to authenticate to the cluster again.
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	go func() {
		if local, err := listener.Accept(); err == nil {
			_ = listener.Close()
			// The error is ignored, because ssh itself reports a broken connection.
			_ = conn.Pipe(local, local)
			_ = local.Close()
		}
	}()

	args, err := t.arguments(s, shell.Identity, dir, listener.Addr().(*net.TCPAddr).Port)
	if err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, shell.Program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = s.In, s.Out, s.Err
	loggedIn := filepath.Join(dir, "logged-in")
	cmd.Env = append(os.Environ(), loggedInEnv+"="+loggedIn)
	// On cancellation, ssh first gets SIGTERM, which lets it restore the terminal, and is killed 2 seconds later. cmd.WaitDelay is not
	// used for the kill, because it would also drop the output that a slow reader has not read yet.
	cmd.Cancel = func() error {
		time.AfterFunc(2*time.Second, func() { _ = cmd.Process.Kill() })
		return cmd.Process.Signal(syscall.SIGTERM)
	}
	err = cmd.Run()
	_, notLoggedIn := os.Stat(loggedIn)
	switch exit, ok := errors.AsType[*exec.ExitError](err); {
	case !ok || !exit.Exited():
		return 0, err
	case exit.ExitCode() == 255 && t.UsesInstalledSSHD() && notLoggedIn != nil:
		return 0, fmt.Errorf("ssh could not log in on %s. "+
			"If sshd accepted none of your keys, pass -i with a key that kubectl monok8s status lists, or pass --temporary", t.node.Name)
	default:
		return exit.ExitCode(), nil
	}
}

// arguments returns ssh's command-line arguments. It also writes the files that they refer to into dir: known_hosts and, for a temporary
// sshd, the private login key. The arguments override every setting in the user's ssh_config that decides where the connection goes or
// which host key is trusted.
func (t *Target) arguments(s Session, usersKey, dir string, port int) ([]string, error) {
	knownHosts, identity := filepath.Join(dir, "known_hosts"), filepath.Join(dir, "identity")
	if err := os.WriteFile(knownHosts, []byte(hostAlias+" "+t.hostKey), 0o600); err != nil {
		return nil, err
	}
	options := []string{
		"HostName=127.0.0.1", fmt.Sprintf("Port=%d", port), "User=root", "AddressFamily=inet", "CanonicalizeHostname=no",
		"ProxyCommand=none", "ControlPath=none", "RemoteCommand=none",
		"HostKeyAlias=" + hostAlias, "UserKnownHostsFile=" + configPath(knownHosts), "GlobalKnownHostsFile=" + configPath(knownHosts),
		"StrictHostKeyChecking=yes", "UpdateHostKeys=no", "CheckHostIP=no",
		"PreferredAuthentications=publickey", "ServerAliveInterval=15", "LogLevel=ERROR",
	}
	if s.Batch {
		options = append(options, "BatchMode=yes")
	}
	var args []string
	if t.identity != nil {
		if err := os.WriteFile(identity, t.identity, 0o600); err != nil {
			return nil, err
		}
		options = append(options, "IdentityFile="+configPath(identity), "IdentitiesOnly=yes", "IdentityAgent=none")
		args = append(args, "-F", "none")
	} else {
		variable := "$" + loggedInEnv
		if runtime.GOOS == "windows" {
			variable = "%%" + loggedInEnv + "%%"
		}
		options = append(options, "PermitLocalCommand=yes", `LocalCommand=echo >"`+variable+`"`)
	}
	if t.identity == nil && usersKey != "" {
		args = append(args, "-i", usersKey)
	}
	for _, option := range options {
		args = append(args, "-o", option)
	}
	if s.Terminal {
		args = append(args, "-t")
	} else {
		args = append(args, "-T")
	}
	return append(args, "--", t.node.Name, remoteCommand(s)), nil
}

// configPath quotes and escapes a path for use in an ssh option. ssh splits an unquoted path at spaces, and expands any unescaped "%".
func configPath(path string) string {
	return `"` + strings.NewReplacer("%", "%%", `"`, `\"`).Replace(filepath.ToSlash(path)) + `"`
}

// remoteCommand returns the command line that the shell in the sshd pod runs. Unless s.InPod is set, the command enters the node's
// namespaces with nsenter.
//
// The pod also mounts some of the node's folders under /host, but a chroot into /host could not replace nsenter. The node's programs may
// need the dynamic loader in /lib64, and that folder is not mounted.
func remoteCommand(s Session) string {
	command := s.Command
	const login = `cd ~ 2>/dev/null; for SHELL in $(command -v bash) /bin/sh; do export SHELL; exec "$SHELL" -l; done`
	switch len(command) {
	case 0:
		command = []string{"/bin/sh", "-c", login}
	case 1:
		command = []string{"/bin/sh", "-c", command[0]}
	}
	line := "exec nsenter -t 1 -m -u -i -n -r -w --"
	if s.InPod {
		line = "exec"
	}
	for _, word := range command {
		line += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return line
}
