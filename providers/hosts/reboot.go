package hosts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/openssh"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	operationPrefix = schema.ProviderHosts + ":"
	// rebootLimit allows for a large server's firmware, which tests its memory.
	rebootLimit = 30 * time.Minute
	// pollLimit keeps a host that is down from holding up a pass.
	pollLimit = 5 * time.Second
)

// A rebooting is an operation, stored as JSON after operationPrefix.
type rebooting struct {
	Address string `json:"address"`
	User    string `json:"user,omitempty"`
	Port    int    `json:"port,omitempty"`
	// Boot is the kernel's ID of the boot that is to end.
	Boot  string    `json:"boot"`
	Asked time.Time `json:"asked"`
}

// reboot asks a host to reboot, once for each token.
func (p *Provider) reboot(ctx context.Context, c plan.Change) (string, error) {
	if c.Remedy != "" && c.Remedy != plan.Reboot {
		return "", fmt.Errorf("%w: the provider has no remedy %q", providers.ErrRefused, c.Remedy)
	}
	host, e := c.Actual.Native.(observed).host, about(c.Actual)
	e.Token = c.Token
	outcome, err := p.errand(ctx, host, e, withAny, wire.ErrandReboot)
	if err != nil {
		return "", err
	} else if outcome.Boot == "" {
		return "", blame(host, errors.New("it no longer has muster's agent"))
	}
	data, err := json.Marshal(rebooting{host.Address, host.User, host.Port, outcome.Boot, time.Now().UTC().Truncate(time.Second)})
	return operationPrefix + string(data), err
}

// Poll implements providers.Provider.
func (p *Provider) Poll(ctx context.Context, operation string) providers.Result {
	var r rebooting
	if json.Unmarshal([]byte(strings.TrimPrefix(operation, operationPrefix)), &r) != nil {
		return providers.Result{}
	}
	ctx, cancel := context.WithTimeout(ctx, pollLimit)
	defer cancel()
	host := openssh.Target{Address: r.Address, User: r.User, Port: r.Port}
	switch boot, err := p.run(ctx, host, nil, `echo; cat "$1"`, wire.BootIDPath); {
	case err == nil && boot != r.Boot:
		return providers.Result{}
	case time.Since(r.Asked) > rebootLimit:
		return providers.Result{Err: blame(host, fmt.Errorf("it has not come back from a reboot in %v; look at its console", rebootLimit))}
	}
	return providers.Result{Operation: operation}
}
