package filecopy

import (
	"fmt"
	"io"
	"strconv"
)

// The node's side of a copy prints these lines on stderr, in addition to any error message.
const (
	// WarningPrefix is followed by a warning, which is quoted as a Go string literal.
	WarningPrefix = "monok8s warning: "
	// DoneLine is printed when the copy is complete. The plugin checks for this line, because an exit code of 0 does not prove that the
	// copy ran: if the user's authorized key has a command= option, sshd runs that command instead of the copy.
	DoneLine = "monok8s: done"
)

// These are the verbs that Serve accepts. The verb decides what Serve's parameters `path` and `argument` mean. For VerbSend, `path` is the
// source, and `argument` is "true" if the copy is recursive. For VerbReceive, `path` is Target.Path, and `argument` is Target.Name.
const (
	VerbSend    = "send"
	VerbReceive = "receive"
)

// Serve runs the node's side of one copy.
func Serve(verb, path, argument string, in io.Reader, out, messages io.Writer) (err error) {
	observer := Observer{
		Progress: func(int64, int64) {},
		Warn:     func(warning string) { fmt.Fprintln(messages, WarningPrefix+strconv.Quote(warning)) },
	}
	switch verb {
	case VerbSend:
		var source Source
		if source, err = OpenSource(path, argument == "true"); err == nil {
			err = source.Send(out, observer)
		}
	case VerbReceive:
		var arrival *Arrival
		if arrival, err = Receive(in, Target{Path: path, Name: argument, Recursive: true}, observer); err == nil {
			defer arrival.Discard()
			err = arrival.Commit()
		}
	default:
		err = fmt.Errorf("unknown verb %q", verb)
	}
	if err == nil {
		fmt.Fprintln(messages, DoneLine)
	}
	return err
}
