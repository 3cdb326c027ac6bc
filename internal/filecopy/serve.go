package filecopy

import (
	"fmt"
	"io"
	"strconv"
)

// The node's end of a copy prints these lines on stderr, beside any error.
const (
	// WarningPrefix is followed by a warning, quoted as in Go.
	WarningPrefix = "monok8s warning: "
	// DoneLine shows that the copy is complete, and that the key had no forced command.
	DoneLine = "monok8s: done"
)

// The verbs of the node's side. The arguments of send are a path and "true" or "false" for -r. The arguments of receive are a
// path and a name.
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
