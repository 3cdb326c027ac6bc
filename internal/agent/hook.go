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
	// hookPath is the hook's PATH, whatever the agent's image has.
	hookPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// installPatience is for how many hook timeouts the hook may write a slot.
	installPatience = 30
)

var (
	errHookHung = errors.New("it did not finish")
	errNoHook   = errors.New("the boot hook " + component.BootHook + " is missing")
)

// features are the optional verbs that a hook has.
type features struct {
	check, healthy, running, install, extend, idleVersion bool
	// refusal is set if the hook answered with an error, which means that it has no optional verbs.
	refusal error
}

func (f features) any() bool {
	return f.check || f.healthy || f.running || f.install || f.extend || f.idleVersion
}

// features takes a refusal for none. A hook that hangs or is killed has not said so, and may have a check to make.
func (h host) features(ctx context.Context) (features, error) {
	answer, err := h.hook(ctx, "features")
	if _, refused := errors.AsType[*exec.ExitError](err); refused && !killed(err) {
		return features{refusal: err}, nil
	}
	verbs := strings.Fields(answer)
	has := func(verb string) bool { return slices.Contains(verbs, verb) }
	return features{check: has("check"), healthy: has("healthy"), running: has("running"), install: has("install"), extend: has("extend"), idleVersion: has("idle-version")}, err
}

// ask runs a verb that prints one line.
func (h host) ask(ctx context.Context, verb string) (string, error) {
	answer, err := h.hook(ctx, verb)
	if err == nil && (answer == "" || strings.Contains(answer, "\n") || (verb == "version" && len(answer) > 128)) {
		return "", fmt.Errorf("boot hook %s: it must print one short line, and printed %q", verb, text.Clip(answer, 80))
	}
	return answer, err
}

// hook runs a verb in the host's namespaces, and returns what it printed.
func (h host) hook(ctx context.Context, verb string, args ...string) (string, error) {
	if !h.has(component.BootHook) {
		return "", errNoHook
	}
	timeout := h.hookTimeout
	if verb == "install" {
		timeout *= installPatience
	}
	var answer text.Head
	if err := h.exec(ctx, timeout, &answer, component.BootHook, append([]string{verb}, args...)...); err != nil {
		return "", fmt.Errorf("boot hook %s: %w", verb, err)
	}
	return answer.String(), nil
}

// reboot is for a node that has no hook.
func (h host) reboot(ctx context.Context) error {
	program := h.findProgram("reboot")
	if program == "" {
		return errors.New("the node has neither a boot hook nor a reboot program")
	}
	if err := h.exec(ctx, h.hookTimeout, io.Discard, program); err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	return nil
}

// findProgram returns the path of one of the host's standard programs, or "".
func (h host) findProgram(name string) string {
	for dir := range strings.SplitSeq(hookPath+":/run/current-system/sw/bin", ":") { // the last is NixOS's
		if h.has(dir + "/" + name) {
			return dir + "/" + name
		}
	}
	return ""
}

// exec runs a program of the host's in the host's namespaces.
func (h host) exec(ctx context.Context, timeout time.Duration, stdout io.Writer, program string, args ...string) error {
	path, err := h.path(program)
	if err != nil {
		return err
	}
	argv := []string{path}
	if h.root == HostRoot {
		argv = []string{"nsenter", "-t", "1", "-m", "-u", "-i", "-n", "-r", "-w", "--", program}
	}

	// A shutdown does not cut the program short, because it may be writing the bootloader's state.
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
	case err != nil && !errors.Is(err, exec.ErrWaitDelay): // the program may leave a child behind, to reboot
		return fmt.Errorf("%w: %s", err, stderr.String())
	}
	return nil
}

// killed reports whether a signal ended a program. A shell whose child was killed exits with 128 plus the signal's number.
func killed(err error) bool {
	const firstSignal, lastSignal = 128 + 1, 128 + 31
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && (!exit.Exited() || (exit.ExitCode() >= firstSignal && exit.ExitCode() <= lastSignal))
}

// rebootIsUnderWay tells from the outcome of a reboot command. A shutdown may well kill the command, or outlast it.
func rebootIsUnderWay(ctx context.Context, err error) bool {
	return err == nil || killed(err) || errors.Is(err, errHookHung) || ctx.Err() != nil
}
