package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/text"
)

const (
	// hookPath is the PATH that the hook runs with, regardless of the PATH of the agent's container.
	hookPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// installTimeoutFactor is how long the install verb may take, as a multiple of the hook timeout.
	installTimeoutFactor = 30
)

var (
	errHookHung = errors.New("the command did not finish")
	errNoHook   = errors.New("the boot hook " + component.BootHook + " is missing")
)

// features records which optional verbs a boot hook supports.
type features struct {
	check, healthy, running, install, extend, idleVersion bool
	// refusal is the hook's error if the "features" verb exited with a non-zero status. Such a hook is treated as having no optional verbs.
	refusal error
}

func (f features) any() bool {
	return f.check || f.healthy || f.running || f.install || f.extend || f.idleVersion
}

// features asks the hook for its optional verbs. A hook that exits with a non-zero status is treated as having none.
//
// If the hook is missing, hangs or is killed, features returns an error instead. Such a hook has given no answer, so treating it as having
// no optional verbs could skip a verb that it does have, such as "check".
func (h host) features(ctx context.Context) (features, error) {
	answer, err := h.hook(ctx, "features")
	if _, refused := errors.AsType[*exec.ExitError](err); refused && !killed(err) {
		return features{refusal: err}, nil
	}
	verbs := strings.Fields(answer)
	has := func(verb string) bool { return slices.Contains(verbs, verb) }
	return features{check: has("check"), healthy: has("healthy"), running: has("running"), install: has("install"), extend: has("extend"), idleVersion: has("idle-version")}, err
}

// ask runs a hook verb that must print exactly one non-empty line, and returns that line. For the "version" verb, the line must also be at
// most 128 bytes long.
func (h host) ask(ctx context.Context, verb string) (string, error) {
	answer, err := h.hook(ctx, verb)
	if err == nil && (answer == "" || strings.Contains(answer, "\n") || (verb == "version" && len(answer) > 128)) {
		return "", fmt.Errorf("boot hook %s: the hook must print one short line, but printed %q", verb, text.Clip(answer, 80))
	}
	return answer, err
}

// hook runs a verb of the boot hook in the host's namespaces, and returns the first 2 KiB of the hook's standard output, without
// leading or trailing white space.
func (h host) hook(ctx context.Context, verb string, args ...string) (string, error) {
	if !h.has(component.BootHook) {
		return "", errNoHook
	}
	timeout := h.hookTimeout
	if verb == "install" {
		timeout *= installTimeoutFactor
	}
	var answer text.Head
	if err := h.exec(ctx, timeout, &answer, component.BootHook, append([]string{verb}, args...)...); err != nil {
		return "", fmt.Errorf("boot hook %s: %w", verb, err)
	}
	return answer.String(), nil
}

// reboot runs the host's own reboot program. It is used in two cases: for a plain reboot of a node that has no hook, and when the hook's
// "reboot" verb fails while the agent is abandoning a trial.
func (h host) reboot(ctx context.Context) error {
	program := h.findProgram("reboot")
	if program == "" {
		return errors.New("cannot reboot: the node has no reboot program, and no boot hook with a working reboot verb")
	}
	if err := h.exec(ctx, h.hookTimeout, io.Discard, program); err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	return nil
}

// findProgram returns the path of a program in the host's standard program folders, or "" if the program is not there.
func (h host) findProgram(name string) string {
	for dir := range strings.SplitSeq(hookPath+":/run/current-system/sw/bin", ":") { // the last folder is for NixOS
		if h.has(dir + "/" + name) {
			return dir + "/" + name
		}
	}
	return ""
}

// exec runs one of the host's programs in the host's namespaces.
func (h host) exec(ctx context.Context, timeout time.Duration, stdout io.Writer, program string, args ...string) error {
	path, err := h.path(program)
	if err != nil {
		return err
	}
	argv := []string{path}
	if h.root == HostRoot {
		argv = []string{"nsenter", "-t", "1", "-m", "-u", "-i", "-n", "-r", "-w", "--", program}
	}

	// A shutdown of the agent does not interrupt the program, because the program may be writing the bootloader's state.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	var stderr text.Head
	cmd := exec.CommandContext(ctx, argv[0], slices.Concat(argv[1:], args)...)
	cmd.Env = append(os.Environ(), "PATH="+hookPath)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdout, &stderr, time.Second
	killWholeGroup(cmd)
	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		return fmt.Errorf("%w within %s", errHookHung, timeout)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		// ErrWaitDelay is excluded from this case, because it is not a failure. It means that the program succeeded but left a child
		// process running, such as one that reboots the node.
		//
		// Secrets in stderr are hidden, because the returned error appears in a status and in logs.
		return fmt.Errorf("%w: %s", err, text.HideSecrets(stderr.String()))
	}
	return nil
}

// killed reports whether err shows that a signal ended a program. An exit status of 128 plus a signal's number also counts, because a shell
// exits with that status when its child was killed.
func killed(err error) bool {
	const firstSignal, lastSignal = 128 + 1, 128 + 31
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && (!exit.Exited() || (exit.ExitCode() >= firstSignal && exit.ExitCode() <= lastSignal))
}

// rebootIsUnderWay reports whether a reboot command that returned err is assumed to have started a reboot. That is the case if the command
// succeeded. It is also the case if the command was killed, the command timed out, or ctx is done, because the node's shutdown can cause
// each of those.
func rebootIsUnderWay(ctx context.Context, err error) bool {
	return err == nil || killed(err) || errors.Is(err, errHookHung) || ctx.Err() != nil
}
