//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// entry serves an image, and returns the line that lists the image in a catalog.
func (b boards) entry(osVersion, fault string) string {
	_, line, _ := strings.Cut(b.catalog(osVersion+"\n"+fault+"\n"), "images:\n")
	return strings.Replace(line, NewVersion, osVersion, 1)
}

func (b boards) policySays(name string, parts ...string) {
	b.t.Helper()
	EventuallyWithin(b.t, 5*WaitTimeout, func() error { return Holds(b.Get("{.status.message}", "osupgradepolicy", name), parts...) })
}

func TestPolicyUpgradesASiteWithNobodyTyping(t *testing.T) {
	b, publisher := newBoards(t, "node-1", "node-2"), NewPublisher(t, Gateway)
	old := version.MustParse(OldVersion)
	fixed, lastMinor, lastYear := "v"+old.WithPatch(old.Patch()+2).String(), fmt.Sprintf("v1.%d.9", old.Minor()-1), fmt.Sprintf("v1.%d.0", old.Minor()-2)
	images := "images:\n" + b.entry(lastMinor, "") + b.entry(OldVersion, "") + b.entry(NewVersion, "broken") + b.entry(fixed, "")
	publish := func(serial int, stable string) {
		publisher.Publish(fmt.Sprintf("serial: %d\nstable: %s\n%s", serial, stable, images))
	}

	publish(1, OldVersion)
	b.Plugin("upgrade", "follow", "stable", "--yes", "--soak=0s", "--interval=2s", "--catalog", publisher.URL, "--catalog-key", File(t, publisher.Key)).Want(0)
	b.policySays("default", "every node runs "+OldVersion)

	publish(2, NewVersion)
	b.policySays("default", "halted by node node-1 (RolledBack)", "!tried again")
	b.Plugin("status").Want(1, "policy default is stalled")
	publish(3, fixed)
	b.policySays("default", "every node runs "+fixed)
	Equal(t, "boots", b.boots("node-1")+"|"+b.boots("node-2"), strings.Repeat(OldVersion+" ", 3)+fixed+"|"+fixed)

	b.On("node-2", "sh "+b.copyIn("file-board")+" setup "+lastYear)
	b.policySays("default", "!every node runs")
	b.policySays("default", "every node runs "+fixed)
	Equal(t, "the boots of the replaced node", b.boots("node-2"), lastMinor+" "+fixed)
	b.Plugin("status", "--all-contexts").Want(0, fixed+" (2)", "stable", "s ago")
}

func TestPolicyChangesItsKeyAndObeysARecall(t *testing.T) {
	b, publisher := newBoards(t, "node-1", "node-2"), NewPublisher(t, Gateway)
	path := File(t, "stable: "+NewVersion+"\nimages:\n"+b.entry(OldVersion, "")+b.entry(NewVersion, ""))
	publish := func() { publisher.Publish(string(Must(os.ReadFile(path))(t))) }
	publish()
	oldKey := File(t, publisher.Key)
	b.Plugin("upgrade", "follow", "stable", "--yes", "--soak=0s", "--interval=2s", "--catalog", publisher.URL, "--catalog-key", oldKey).Want(0)
	b.policySays("default", "every node runs "+NewVersion)
	downloads := b.downloads.Load()

	publisher.ChangeKey(t)
	b.Plugin("upgrade", "follow", "--yes", "--catalog-key", oldKey, "--catalog-key", File(t, publisher.Key)).Want(0)
	b.Plugin("catalog", "promote", path, OldVersion).Want(0)
	b.Plugin("catalog", "withdraw", path, NewVersion, "--recall").Want(0)
	publish()
	b.policySays("default", "every node runs "+OldVersion)
	b.Plugin("upgrade", "follow", "--yes", "--catalog-key", File(t, publisher.Key)).Want(0)
	b.Plugin("status").Want(0)

	there := NewVersion + " " + OldVersion
	Equal(t, "boots", b.boots("node-1")+"|"+b.boots("node-2"), there+"|"+there)
	Equal(t, "downloads for the recall", b.downloads.Load()-downloads, 0)
	Equal(t, "the end of any stall", b.Get("{.status.recoveredAt}", "osupgradepolicy/default"), "")
}

func TestRebootPolicyWaitsForItsWindow(t *testing.T) {
	b := newBoards(t, "node-1", "node-2")
	follow := func(from, to time.Duration) {
		now := time.Now().UTC()
		b.Plugin("upgrade", "follow", "--reboots", "--yes", "--soak=0s", "--window", now.Add(from).Format("15:04")+"-"+now.Add(to).Format("15:04")).Want(0)
	}
	follow(2*time.Hour, 3*time.Hour)
	b.On("node-2", "touch /run/reboot-required")
	b.policySays("reboots", "a reboot is due on node-2", "the next window opens")
	b.Plugin("nodes").Want(0, "pending")
	follow(-time.Hour, time.Hour)
	b.policySays("reboots", "no node requires a reboot")
	Equal(t, "boots", b.boots("node-1")+"|"+b.boots("node-2"), "|"+OldVersion)
}
