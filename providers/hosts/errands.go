package hosts

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/openssh"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	agentDir = "/var/lib/muster/agents"
	// commandLimit allows for an agent's upload over a slow line.
	commandLimit = 15 * time.Minute
)

// An agent is the program for the hosts of one architecture.
type agent struct {
	file     string
	checksum func() (string, error)
}

func newAgent(file string) *agent {
	return &agent{file, sync.OnceValues(func() (string, error) { return wire.AgentChecksum(file) })}
}

// run returns the last line that a script printed.
func (p *Provider) run(ctx context.Context, host openssh.Target, stdin io.Reader, script string, args ...string) (string, error) {
	if p.barred != nil {
		return "", p.barred
	}
	ctx, cancel := context.WithTimeoutCause(ctx, commandLimit, fmt.Errorf("a command had not ended after %v", commandLimit))
	defer cancel()
	out, err := p.ssh.Run(ctx, host, openssh.Command{Script: script, Args: args}, stdin)
	out = strings.TrimRight(out, "\r\n")
	return out[strings.LastIndexByte(out, '\n')+1:], blame(host, err)
}

// inspect returns the architecture of a host that can run an agent, and the
// checksums of those that it has. It changes nothing.
func (p *Provider) inspect(ctx context.Context, host openssh.Target) (arch string, present []string, err error) {
	line, err := p.run(ctx, host, nil, `[ ! -r /etc/os-release ] || . /etc/os-release; `+
		`printf '\n%s|%s|%s|%s\n' "$(uname -m)" "${ID-} ${ID_LIKE-}" "$(ls "$1" 2>/dev/null | tr '\n' ' ')" "${PRETTY_NAME:-$(uname -s)}"`, agentDir)
	if err != nil {
		return "", nil, err
	}
	facts := append(strings.SplitN(line, "|", 4), "", "", "")
	machine, kin, present, system := facts[0], strings.Fields(facts[1]), strings.Fields(facts[2]), facts[3]
	refuse := func(format string, args ...any) (string, []string, error) {
		return "", nil, refusal{blame(host, fmt.Errorf(format, args...))}
	}
	switch arch = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[machine]; {
	case !slices.Contains(kin, "debian") && !slices.Contains(kin, "ubuntu"):
		return refuse("it runs %.60q, and muster sets up only Debian and Ubuntu; install one of those, or leave it out", system)
	case arch == "":
		return refuse("its processor is %.20q, and muster has agents only for x86_64 and aarch64; leave it out", machine)
	case p.agents[arch] == nil:
		return refuse("no agent for %s machines was found; keep muster-agent-linux-%[1]s in the same directory as muster, where make build leaves it", arch)
	}
	return arch, present, nil
}

// equip puts this muster's agent on a host, and returns its path.
func (p *Provider) equip(ctx context.Context, host openssh.Target) (path, arch string, err error) {
	arch, present, err := p.inspect(ctx, host)
	if err != nil {
		return "", "", err
	}
	sum, err := p.agents[arch].checksum()
	if path = agentDir + "/" + sum; err != nil || slices.Contains(present, sum) {
		return path, arch, err
	}
	program, err := os.Open(p.agents[arch].file)
	if err != nil {
		return "", "", err
	}
	defer program.Close()
	_, err = p.run(ctx, host, program, `set -e; mkdir -p "$1"; part=$(mktemp "$1/../.upload.XXXXXX"); trap 'rm -f "$part"' EXIT; cat >"$part"; `+
		`echo "$2  $part" | sha256sum --check --quiet >&2; chmod 755 "$part"; sync "$part"; mv "$part" "$1/$2"`, agentDir, sum)
	return path, arch, err
}

// The scripts that start an errand, which is $1.
var (
	// withUpload uses the agent at $2. A host that refuses is left as it was found.
	withUpload = fmt.Sprintf(`"$2" "$1" && exit; status=$?; [ $status != %d ] || [ -e %s ] || [ -e %s ] || rm -rf %s; exit $status`,
		wire.RefusedStatus, wire.IdentityPath, wire.MailboxDir, agentDir)
	// withAny uses whichever agent the host has. One that has none has been cleaned.
	withAny = `for agent in /var/lib/muster/agent ` + agentDir + `/* ` + wire.MailboxServer + `; do [ ! -x "$agent" ] || exec "$agent" "$1"; done; echo; echo {}`
)

func (p *Provider) errand(ctx context.Context, host openssh.Target, e wire.Errand, script string, args ...string) (outcome wire.Outcome, err error) {
	e.Version = wire.Version
	data, err := json.Marshal(e)
	if err != nil {
		return outcome, err
	}
	line, err := p.run(ctx, host, bytes.NewReader(data), script, args...)
	if err == nil && json.Unmarshal([]byte(line), &outcome) != nil {
		err = blame(host, fmt.Errorf("its agent answered %.80q", line))
	}
	return outcome, err
}
