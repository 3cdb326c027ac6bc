package integration

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/monok8s/kubectl-monok8s/internal/testenv"
	"github.com/monok8s/kubectl-monok8s/pkg/apis/v1alpha1"
	"github.com/monok8s/kubectl-monok8s/pkg/controller"
)

// webhook is a fake of a notification service such as Slack. Its URL path and its token are secrets, which must not leak.
type webhook struct {
	// secretDir holds the keys of the notify Secret as files, as a kubelet would mount them.
	secretDir   string
	down, hangs atomic.Bool
	refusals    atomic.Int32
	// answer, if set, may answer an event in the webhook's place, and then returns true.
	answer atomic.Pointer[func(w http.ResponseWriter, event string) bool]

	mu       sync.Mutex
	received []map[string]string
}

func (c *cluster) newWebhook() *webhook {
	hook := &webhook{secretDir: c.t.TempDir()}
	server := httptest.NewTLSServer(hook)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	for key, value := range map[string]string{"url": server.URL + "/hooks/planted-path\r\n", "token": "planted-token\n", "site": "quarry", "ca.crt": string(authority)} {
		Check(c.t, os.WriteFile(filepath.Join(hook.secretDir, key), []byte(value), 0o600))
	}
	c.install("controller", "--image", image, "--notify-secret=webhook", "--force-conflicts").Want(0, "configmap/monok8s-controller-notifications created")
	return hook
}

func (h *webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var event map[string]string
	switch {
	case h.hangs.Load():
		h.refusals.Add(1)
		<-r.Context().Done()
	case h.down.Load():
		h.refusals.Add(1)
		w.WriteHeader(http.StatusBadGateway)
	case r.Method+r.URL.Path+r.Header.Get("Authorization") != "POST/hooks/planted-pathBearer planted-token" || json.Unmarshal(body, &event) != nil:
		w.WriteHeader(http.StatusBadRequest)
	case h.answer.Load() != nil && (*h.answer.Load())(w, event["event"]):
		h.refusals.Add(1)
	default:
		h.mu.Lock()
		defer h.mu.Unlock()
		h.received = append(h.received, event)
	}
}

// events returns the received events in order. Consecutive deliveries of the same event count as one.
func (h *webhook) events() []map[string]string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.CompactFunc(slices.Clone(h.received), func(a, b map[string]string) bool { return a["id"] == b["id"] })
}

// await waits until the received events are exactly those in `want`, which is a space-separated list. Each item has the form
// EVENT:UPGRADE:NODE, with empty trailing parts left out.
func (h *webhook) await(t *testing.T, want string) {
	t.Helper()
	EventuallyWithin(t, 2*time.Minute, func() error {
		var got []string
		for _, e := range h.events() {
			got = append(got, strings.TrimRight(e["event"]+":"+e["upgrade"]+":"+e["node"], ":"))
		}
		return Holds("^"+strings.Join(got, " ")+"$", "^"+want+"$")
	})
}

// Set WEBHOOK_OUTAGE to a duration, such as 10m, to make the outage last that much longer.
func TestEachEventArrivesThroughAnOutageAndAChangeOfLeader(t *testing.T) {
	r := newRollout(t, "a")
	hook := r.newWebhook()
	hook.down.Store(true)
	r.faults.Store("a", fault(func(report *v1alpha1.AgentStatus) bool {
		report.RunningVersion, report.Message = OldVersion, "<!channel> @all `*bold*` https://user:planted-login@os.example/?sig=planted-query"
		return true
	}))
	first := r.serveWith(controller.Options{NotifyDir: hook.secretDir})
	r.createUpgrade("typo", `version: v9.9.9, catalog: {inline: "images: []"}`).Want(0)
	r.await("typo", "Failed")
	r.start("u", "")
	r.await("u", "Failed a=RolledBack")
	r.faults.Clear()
	r.run("upgrade", "retry", "u").Want(0)
	r.await("u", "Succeeded a=Succeeded")
	Eventually(t, func() error {
		return r.kubectl("get", "configmap", "monok8s-controller-notifications", "-o", "yaml").Is(0, `"event":"succeeded"`, "!planted")
	})
	Check(t, first.stop())
	r.kubectl("delete", "osupgrade", "typo").Want(0)

	second := r.serveWith(controller.Options{NotifyDir: hook.secretDir})
	second.log.Await(t, "msg=leading", "the webhook answered HTTP 502")
	outage, _ := time.ParseDuration(os.Getenv("WEBHOOK_OUTAGE"))
	time.Sleep(outage)
	hook.down.Store(false)
	const rolloutEvents = "refused:typo started:u wentBack:u:a succeeded:u"
	hook.await(t, rolloutEvents)
	publisher := NewPublisher(t, "127.0.0.1")
	r.follow(publisher).Want(0)
	publisher.Publish("images: none")
	hook.await(t, rolloutEvents+" stalled")
	publisher.Publish(catalog)
	hook.await(t, rolloutEvents+" stalled recovered")

	wentBack := hook.events()[2]
	Equal(t, "the site and the version", wentBack["site"]+" "+wentBack["version"], "quarry "+NewVersion)
	Equal(t, "the cause", wentBack["cause"], "Unknown")
	Must(time.Parse(time.RFC3339, wentBack["time"]))(t)
	Contains(t, wentBack["text"], "`quarry`: Node `a` went back from", "&lt;!channel&gt;", "!<", "!@all", "!`*bold*`")
	Contains(t, fmt.Sprint(hook.events()), "!planted")
	Contains(t, first.log.String()+second.log.String(), "!planted-path", "!planted-token")
	r.inSync()
}

func TestAWebhookThatHangsDelaysNoRollout(t *testing.T) {
	r := newRollout(t, "a", "b")
	hook := r.newWebhook()
	hook.hangs.Store(true)
	r.faults.Store("a", stopsBefore(v1alpha1.AgentStaged))
	s := r.serveWith(controller.Options{NoLeaderElection: true, NotifyDir: hook.secretDir})
	r.start("u", "")
	Eventually(t, func() error { return Holds(fmt.Sprintf("%d requests", hook.refusals.Load()), "1 requests") })
	r.faults.Clear()
	r.await("u", "Succeeded a=Succeeded b=Succeeded")
	// No failed delivery is logged yet, which shows that the rollout finished while the first request was still hanging.
	Contains(t, s.log.String(), "!was not delivered")
	hook.hangs.Store(false)
	hook.await(t, "started:u succeeded:u")
}

func TestANewWebhookGetsNoHistory(t *testing.T) {
	r := newRollout(t, "a")
	before := r.serve()
	r.start("old", "")
	r.await("old", "Succeeded a=Succeeded")
	Check(t, before.stop())
	// The controller does not send events that are older than its outbox ConfigMap, which newWebhook creates. The API server stores times
	// in whole seconds, so wait one second to make the ConfigMap newer than the old upgrade's events.
	time.Sleep(time.Second)
	hook := r.newWebhook()
	r.createUpgrade("typo", `version: v9.9.9, catalog: {inline: "images: []"}`).Want(0)
	r.serveWith(controller.Options{NoLeaderElection: true, NotifyDir: hook.secretDir})
	hook.await(t, "refused:typo")
}

func TestAnEventThatIsRefusedHoldsUpNoOtherAndAFailingWebhookShows(t *testing.T) {
	r := newRollout(t, "a", "b")
	hook := r.newWebhook()
	refuse := func(code int, kinds ...string) {
		hook.answer.Store(new(func(w http.ResponseWriter, event string) bool {
			if slices.Contains(kinds, event) {
				w.WriteHeader(code)
			}
			return slices.Contains(kinds, event)
		}))
	}
	refuse(http.StatusBadRequest, "started")
	r.serveWith(controller.Options{NotifyDir: hook.secretDir})
	r.start("u", "canary: 1")
	hook.await(t, "paused:u")
	Equal(t, "tries of the refused event", hook.refusals.Load(), 4)

	refuse(http.StatusNotFound, "succeeded")
	r.run("upgrade", "resume").Want(0)
	Eventually(t, func() error { return r.run("status").Is(1, "notifications are not arriving", "HTTP 404", "!planted") })
	hook.answer.Store(nil)
	r.createUpgrade("again", "action: Reboot").Want(0)
	Eventually(t, func() error { return r.run("status").Is(1, "!notifications are not arriving") })
}

func TestAWebhookGetsThePauseThatItAsksFor(t *testing.T) {
	r := newRollout(t, "a")
	hook := r.newWebhook()
	var busyUntil atomic.Pointer[time.Time]
	hook.answer.Store(new(func(w http.ResponseWriter, _ string) bool {
		busyUntil.CompareAndSwap(nil, new(time.Now().Add(5*time.Second)))
		isBusy := time.Now().Before(*busyUntil.Load())
		if isBusy {
			w.Header().Set("Retry-After", "5")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return isBusy
	}))
	r.serveWith(controller.Options{NoLeaderElection: true, NotifyDir: hook.secretDir})
	r.start("u", "")
	hook.await(t, "started:u succeeded:u")
	Equal(t, "requests during the pause", hook.refusals.Load(), 1)
}
