//go:build boards

package boards

import (
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
)

// startTrial starts an upgrade, and waits until the board has booted the new image and begun its soak.
func (n *node) startTrial(catalog string, flags ...string) {
	n.t.Helper()
	n.news()
	n.start(catalog, append(flags, "--wait=false")...).Want(0)
	n.awaitSoak()
}

func (n *node) awaitSoak() {
	n.t.Helper()
	n.up()
	Eventually(n.t, func() error {
		time.Sleep(time.Second) // poll slowly, to leave processor time to the emulated board
		return n.Plugin("upgrade", "status").Is(0, "on trial", "!deadline")
	})
}

func TestTrialOutlastsTheDeadlineOnlyWhileTheAgentLives(t *testing.T) {
	n := newNode(t, "grub")
	// The fault "hasty" gives the image a boot deadline of only 3 minutes.
	n.images[NewVersion] = n.image("hasty", NewVersion, "hasty")
	catalog := n.catalog(NewVersion, n.images[NewVersion])

	n.startTrial(catalog, "--soak=1m", "--gate-timeout=2m")
	n.run("mount --bind /bin/false /opt/bin/runc && kill -KILL $(pidof kubectl-monok8s)", 0)
	outcome := n.Plugin("upgrade", "status", "--watch")
	outcome.Want(1, "RolledBack", "the agent's pod")
	t.Log(&outcome.Out, &outcome.Err)
	n.comesUp("trial b, default a", OldVersion, "slot b was not confirmed in time")
	n.runsForGood(OldVersion)
	n.Plugin("upgrade", "abort").Want(0)

	n.startTrial(catalog, "--soak=4m")
	n.Plugin("upgrade", "status", "--watch").Want(0, "1 of 1 node upgraded")
	Equal(t, "boots", boots(n.news()), "trial b")
	n.run("systemctl show --property=LastTriggerUSecMonotonic monok8s-boot-deadline.timer", 0, "=3min")
	n.runsForGood(NewVersion)
}

func TestTrialSurvivesPowerCuts(t *testing.T) {
	n, random := newNode(t, "grub"), rand.New(rand.NewPCG(1, 0))
	cutWithin := func(d time.Duration) (version string) {
		time.Sleep(time.Duration(random.Float64() * float64(d)))
		n.cutPower()
		n.powerOn()
		return n.up()
	}

	n.startTrial(n.catalogs[NewVersion], "--soak=30s")
	Equal(t, "the version after a cut in the soak", cutWithin(20*time.Second), OldVersion)
	n.Plugin("upgrade", "status", "--watch").Want(1, "RolledBack", "the node rebooted during its trial")
	n.runsForGood(OldVersion)

	// Each round cuts the power at a random time after the hook prints "boot-hook confirm". The hook prints that line before it writes the
	// boot state. The first round cuts the power at once, so the boot state is not written. Each later round allows a longer delay before
	// the cut. The rounds end when the board keeps the new version.
	for within := time.Millisecond; ; within += 3 * time.Second {
		n.Plugin("upgrade", "retry").Want(0)
		n.awaitSoak()
		n.news()
		n.see("boot-hook confirm")
		version := cutWithin(within)
		outcome := n.Plugin("upgrade", "status", "--watch")
		t.Logf("after a cut within %s of the confirmation, the board runs %s:\n%s", within, version, &outcome.Out)
		n.runsForGood(version)
		if version == NewVersion {
			outcome.Want(0, "1 of 1 node upgraded")
			return
		}
		outcome.Want(1, "RolledBack")
	}
}

func TestAPolicyRetriesAfterAPowerCutInTheSoak(t *testing.T) {
	n := newNode(t, "grub")
	n.news()
	n.Plugin("upgrade", "follow", "stable", "--yes", "--soak=30s", "--interval=10s", "--catalog", n.catalogs[NewVersion]).Want(0)
	n.awaitSoak()
	n.cutPower()
	n.powerOn()
	Equal(t, "the version after the cut", n.up(), OldVersion)
	Equal(t, "the version in the retry", n.up(), NewVersion)
	n.await("condition=Succeeded", "osupgrade/default-1")
	n.runsForGood(NewVersion)
	Equal(t, "retries and boots", n.Get("{..spec.retries} {..spec.boots}", "osupgradeprogresses"), "1 2")
}
