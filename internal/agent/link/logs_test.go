//go:build linux

package link

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

func TestOnlyAMachinesOwnLogsAreFetched(t *testing.T) {
	r := newRig(t)
	c := r.worker()
	c.Logs, c.root = []string{wire.LogWorker}, t.TempDir()
	// Each of these bytes takes six in JSON.
	text := strings.Repeat("\x01", wire.MaxLogBytes-10)
	r.must(host.Write(c.root+host.LogDir+"/slurmd.log", []byte("first\n"+text+"\n"), 0o600))
	digest := r.next(c, "").Digest
	go func() { _, _ = c.Next(t.Context(), digest) }()

	got, _, err := r.hub.Log(t.Context(), wire.LogQuery{Node: "lab-gpu-001", Log: wire.LogWorker, Tail: 2}, "")
	if err != nil || !slices.Equal(got.Lines, []string{"first", text}) {
		t.Errorf("got %d lines, %v", len(got.Lines), err)
	}
	for q, want := range map[wire.LogQuery]string{
		{Node: "lab-gpu-001", Log: "../syslog"}:      "keeps no log",
		{Node: "lab-login-001", Log: wire.LogWorker}: "choose one of agent, lifecycle",
		{Node: "lab-gpu-002", Log: wire.LogWorker}:   "not in the head's roster",
	} {
		if _, _, err := r.hub.Log(t.Context(), q, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v", q, err)
		}
	}
}

func TestControllerScriptsStayOnTheHead(t *testing.T) {
	r := newRig(t)
	r.orders.Scripts = wire.Scripts{Lifecycle: "l", Prolog: "p", Epilog: "e", ControllerProlog: "cp", ControllerEpilog: "ce"}
	r.assign()
	if a := r.next(r.worker(), ""); a.Scripts != (wire.Scripts{Lifecycle: "l", Prolog: "p", Epilog: "e"}) || a.Pool != "gpu" {
		t.Errorf("a worker got %+v in pool %q", a.Scripts, a.Pool)
	}
	if a, err := (Local{r.hub}).Next(t.Context(), ""); err != nil || a.Scripts != r.orders.Scripts {
		t.Errorf("the head got %+v, %v", a, err)
	}
}

func TestADepartedMachineCountsWhileItIsHeard(t *testing.T) {
	r := newRig(t)
	departed := func(want ...string) {
		t.Helper()
		if got, err := r.hub.Departed(); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
	age := func() {
		r.hub.mu.Lock()
		defer r.hub.mu.Unlock()
		g := r.hub.guests["lab-gpu-001"]
		g.heard = time.Now().Add(-2 * linger)
		r.hub.guests["lab-gpu-001"] = g
	}
	departed()
	// The worker leaves, and the login node is replaced, while the head is away.
	r.orders.Roster = []wire.Member{{Name: "lab-login-001", InstanceID: "3", Address: "127.0.0.13", Role: wire.RoleLogin}}
	r.restart(r.hub.config.StateDir)
	departed("127.0.0.11")
	age()
	_ = r.hub.hear(identity{"lab-gpu-001", "1"}, Status{})
	departed("127.0.0.11")
	age()
	departed()
}
