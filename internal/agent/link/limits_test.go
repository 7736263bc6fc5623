//go:build linux

package link

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/wire"
)

func TestRequestsForUnknownAgentsArePacedAndHoldUpNoMachine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mailbox agenttest.Mailbox
		hub, err := NewHub(HubConfig{Name: "lab-head", StateDir: t.TempDir(), AgentDir: t.TempDir(), Mailbox: &mailbox})
		if err != nil {
			t.Fatal(err)
		}
		sum := fmt.Sprintf("%x", sha256.Sum256([]byte("agent")))
		mailbox.Write(wire.AgentPrefix+sum, []byte("agent"))
		hub.Assign(&wire.Orders{Agents: map[string]string{"amd64": sum}})
		for n := range 2 * searchRate {
			if _, err := hub.agent(t.Context(), fmt.Sprintf("%064d", n)); errors.Is(err, errBusy) != (n >= searchRate) {
				t.Fatalf("request %d: %v", n, err)
			}
		}
		if _, err := hub.agent(t.Context(), sum); err != nil {
			t.Errorf("the agent of the orders: %v", err)
		}
	})
}

func TestALargeStatusIsRefused(t *testing.T) {
	r := newRig(t)
	c := r.worker()
	r.next(c, "")
	if err := c.Report(t.Context(), Status{Problem: strings.Repeat("a", requestBytes)}); err == nil || !strings.Contains(err.Error(), "limit of 32 KiB") {
		t.Error("it was taken")
	}
	r.must(c.Report(t.Context(), Status{Problem: strings.Repeat("a", requestBytes/2)}))
}
