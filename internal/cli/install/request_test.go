package install

import (
	"fmt"
	"strings"
	"testing"

	"github.com/monok8s/kubectl-monok8s/internal/component"
)

func TestWhichComponentsARequestCovers(t *testing.T) {
	keys, port := Edit{Flag: "keys", Components: []string{component.SSHD}, Implies: true}, Edit{Flag: "port", Components: []string{component.SSHD}}
	for _, test := range []struct {
		request         Request
		installed, want string
	}{
		{Request{}, "", "[controller] <nil>"},
		{Request{}, "agent", "[controller agent] <nil>"},
		{Request{Edits: []Edit{keys, port}}, "", "[controller sshd] <nil>"},
		{Request{Components: []string{"agent", "sshd"}}, "controller", "[sshd agent] <nil>"},
		{Request{File: map[string]FileSettings{"agent": {}}}, "sshd", "[agent] <nil>"},
		{Request{Edits: []Edit{port}}, "", "--port is a setting of sshd"},
	} {
		if got := fmt.Sprint(test.request.cover(func(name string) bool { return name == test.installed })); !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %s, want %s", test.request, got, test.want)
		}
	}
}
