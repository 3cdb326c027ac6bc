// Package nodecopy copies files to and from a node. Package filecopy implements both ends of a copy. This package runs one end locally,
// and the other end in the node's sshd pod.
package nodecopy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"

	"github.com/monok8s/kubectl-monok8s/internal/cli/ssh"
	"github.com/monok8s/kubectl-monok8s/internal/component"
	"github.com/monok8s/kubectl-monok8s/internal/filecopy"
)

// Runner runs an ssh session on a node, and returns the session's exit code.
type Runner interface {
	Run(ctx context.Context, node string, s ssh.Session) (int, error)
}

// Copy holds the arguments of one run of the cp command.
type Copy struct {
	filecopy.Observer

	Shell                Runner
	Node, Source, Target string
	Recursive            bool
}

// ToNode copies Source, on this machine, to Target on the node.
func (c Copy) ToNode(ctx context.Context) error {
	source, err := filecopy.OpenSource(c.Source, c.Recursive)
	if err != nil {
		return err
	}
	// With os.Pipe, unlike io.Pipe, the ssh process reads from the pipe directly, so os/exec needs no goroutine to copy the data. If ssh
	// exits early, source.Send does not block forever: r is closed below, which makes Send's writes fail.
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	sent := make(chan error, 1)
	go func() {
		sent <- source.Send(w, c.Observer)
		_ = w.Close()
	}()
	err = c.run(ctx, r, io.Discard, filecopy.VerbReceive, c.Target, filepath.Base(c.Source))
	select {
	case sendErr := <-sent:
		// source.Send finished before the ssh session ended. If Send failed, its error is the root cause, so return it instead of the
		// session's error.
		err = cmp.Or(sendErr, err)
		_ = r.Close()
	default:
		_ = r.Close()
		<-sent
	}
	return err
}

// FromNode copies Source, on the node, to Target on this machine. Whatever the node sends, FromNode does not write outside Target.
func (c Copy) FromNode(ctx context.Context) error {
	session, hangUp := context.WithCancel(ctx)
	defer hangUp()
	r, w := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- c.run(session, nil, w, filecopy.VerbSend, c.Source, strconv.FormatBool(c.Recursive))
		_ = w.Close()
	}()
	arrival, err := filecopy.Receive(r, filecopy.Target{Path: c.Target, Name: path.Base(c.Source), Recursive: c.Recursive}, c.Observer)
	if err == nil {
		defer arrival.Discard()
		_, _ = io.Copy(io.Discard, r) // read the padding at the end of the archive, so that the session can finish
	} else if !errors.Is(err, filecopy.ErrCutOff) {
		hangUp()
		_ = r.Close()
		<-ended
		return err
	}
	// If the stream was cut off, the session's error explains why, so it takes precedence over the error from Receive.
	if err := cmp.Or(<-ended, err); err != nil {
		return err
	}
	return arrival.Commit()
}

// run runs the node's side of the copy, and turns its failure into an error.
func (c Copy) run(ctx context.Context, in io.Reader, out io.Writer, verb, path, argument string) error {
	stderr := &messages{warn: func(warning string) { c.Warn(c.Node + ": " + warning) }}
	code, err := c.Shell.Run(ctx, c.Node, ssh.Session{
		Command: []string{component.Program, component.CopyCommand, filecopy.Protocol, verb, path, argument}, InPod: true, In: in, Out: out, Err: stderr,
	})
	const sshFailed = 255
	switch why := stderr.failure(); {
	case err != nil || ctx.Err() != nil:
		return cmp.Or(ctx.Err(), err)
	case code == sshFailed:
		return fmt.Errorf("the connection to %s broke, so the copy did not finish: %s", c.Node, why)
	case code != 0 && stderr.isFromAnotherBuild():
		return fmt.Errorf("the sshd pod on %s runs a different build from this plugin: run kubectl monok8s install, or pass --temporary and --image", c.Node)
	case code != 0:
		return fmt.Errorf("%s: %s", c.Node, cmp.Or(why, fmt.Sprint("exit code ", code)))
	case !stderr.done:
		return fmt.Errorf("%s did not run the copy: check whether your SSH key has a forced command (command= in its authorized_keys line)", c.Node)
	}
	return nil
}
