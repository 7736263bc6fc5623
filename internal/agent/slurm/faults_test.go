//go:build linux

package slurm

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

// playScontrol has scontrol show those nodes, and returns a reader of the
// updates that it is given.
func playScontrol(t *testing.T, nodes string) (updates func() string) {
	t.Helper()
	dir := t.TempDir()
	script := "#!/bin/sh\ncd \"${0%/*}\"\nif [ $1 = update ]; then echo \"$*\" >>updates; else cat nodes; fi\n"
	for name, text := range map[string]string{"scontrol": script, "nodes": nodes, "updates": ""} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return func() string {
		text, _ := os.ReadFile(filepath.Join(dir, "updates"))
		return string(text)
	}
}

func TestAFaultSparesAPersonsDrainAndOutranksAnOlderPass(t *testing.T) {
	updates := playScontrol(t, "NodeName=a State=MIXED\nNodeName=b State=IDLE+DRAIN\n Reason=fan [root@1]\n")
	c := controller(t)
	if err := c.CloseFaulty(t.Context(), map[string]string{"a": "Xid 79\nstate=resume", "b": "Xid 48"}); err != nil {
		t.Fatal(err)
	}
	if err := c.reopen(t.Context(), []string{"a", "c"}); err != nil {
		t.Fatal(err)
	}
	if want := "update nodename=a state=drain reason=muster: closed (Xid 79 state=resume)\nupdate nodename=c state=resume\n"; updates() != want {
		t.Errorf("got %q, want %q", updates(), want)
	}
}

func TestKnownNodesMatchAmongLongNamesAndAForeignOne(t *testing.T) {
	const (
		one, two, login = "lab-gpu-001", "lab-gpu-002", "lab-login-001"
		domain          = ".us-central1-a.c.acme.internal"
		// One foreign node shares its first label with one of muster's.
		namesake = two + ".example.com"
		rest     = " Gres=gpu:h100:8 SlurmdStartTime=100\n"
	)
	nodes := "NodeName=" + one + " NodeAddr=10.0.0.11 NodeHostName=" + one + domain + " State=MIXED" + rest +
		"NodeName=" + namesake + " NodeAddr=" + namesake + " State=ALLOCATED" + rest +
		"NodeName=" + two + " NodeAddr=" + two + domain + " NodeHostName=" + two + " State=DOWN" + rest + " Reason=" + reasonVacant + " [root@1]\n" +
		"NodeName=guest State=DOWN+DRAIN" + rest + " Reason=" + reasonVacant + " [root@1]\n"
	updates := playScontrol(t, nodes)
	c := controller(t,
		wire.Member{Name: one, InstanceID: "1", Address: "10.0.0.11", Role: wire.RoleWorker, Pool: "gpu", MachineType: "big"},
		wire.Member{Name: two, InstanceID: "2", Address: "10.0.0.12", Role: wire.RoleWorker, Pool: "gpu", MachineType: "big"},
		wire.Member{Name: login, InstanceID: "3", Address: "10.0.0.13", Role: wire.RoleLogin})
	now := queue(t, nodes,
		jobRecord{"JobArrayID": "1", "State": "RUNNING", "NodeList": one, "BatchFlag": "0", "AllocNodes": login + domain},
		jobRecord{"JobArrayID": "2", "State": "RUNNING", "NodeList": namesake, "BatchFlag": "0", "AllocNodes": login})
	c.seen = now
	agents := map[string]head.Status{one: {InstanceID: "1", Ready: true}, two: {InstanceID: "2", Ready: true}}
	if err := c.tendNodes(t.Context(), c.orders, agents); err != nil {
		t.Fatal(err)
	}
	if want := "update nodename=" + two + " nodeaddr=10.0.0.12\nupdate nodename=" + two + " state=resume\n"; updates() != want {
		t.Errorf("got %q, want %q", updates(), want)
	}
	c.seen = now
	view, err := c.Observe(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(view.Foreign, []string{namesake, "guest"}) || len(view.Workers) != 2 || view.Workers[one].InstanceID != "1" || view.Workers[two].IdleSince.IsZero() {
		t.Errorf("the workers are %+v, and the foreign nodes %s", view.Workers, strings.Join(view.Foreign, " "))
	}
	if view.Jobs[0].From != login || view.Jobs[1].From != login {
		t.Errorf("the jobs are %+v", view.Jobs)
	}
}
