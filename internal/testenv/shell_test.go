package testenv

import (
	"fmt"
	"io"
	"testing"
	"time"
)

// shortenWaitTimeout makes the time limit for a program's exit 60 ms, until the test ends.
func shortenWaitTimeout(t *testing.T) {
	usual := WaitTimeout
	WaitTimeout = 10 * time.Millisecond
	t.Cleanup(func() { WaitTimeout = usual })
}

func TestAProgramInTheBackgroundOutlivesTheTimeLimit(t *testing.T) {
	usual := WaitTimeout
	shortenWaitTimeout(t)
	stdin, input := io.Pipe()
	cat := Shell{T: t, Stdin: stdin}.Start("cat")
	time.Sleep(5 * 6 * WaitTimeout)

	WaitTimeout = usual
	Must(io.WriteString(input, "still running"))(t)
	Check(t, input.Close())
	cat.Want(0, "still running")
}

// errorRecorder is a test that records an error instead of failing.
type errorRecorder struct {
	testing.TB

	message string
}

func (r *errorRecorder) Errorf(format string, args ...any) { r.message = fmt.Sprintf(format, args...) }

func TestWaitingForAProgramThatHangsFailsTheTest(t *testing.T) {
	shortenWaitTimeout(t)
	recorder := &errorRecorder{TB: t}
	Equal(t, "the exit code", Shell{T: recorder}.Run("sleep", "600").Code(), -1)
	Contains(t, recorder.message, `["sleep" "600"] was killed, because it did not exit within 60ms`)
}
