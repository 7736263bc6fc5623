//go:build linux

// Package kubelet runs containerd and the kubelet on a worker. Like Slurm's
// daemons, they outlive the agent, and pods outlive them.
package kubelet

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	// StateDir holds the credentials of one incarnation of the machine.
	StateDir = host.LibDir + "/kubelet"

	authorityPath = StateDir + "/ca.crt"
	bootstrapPath = StateDir + "/bootstrap.kubeconfig"
	ownPath       = StateDir + "/kubelet.kubeconfig"
	certDir       = StateDir + "/pki"

	configPath        = host.ConfDir + "/kubelet.json"
	runtimeConfigPath = host.ConfDir + "/containerd.toml"
	runtimeSocket     = "/run/containerd/containerd.sock"
	healthPort        = 10248
)

// A Kubelet keeps the two daemons. One goroutine uses it at a time.
type Kubelet struct {
	kubelet, runtime host.Daemon
	// borrowed is set when the machine's owner runs containerd.
	borrowed bool
}

// New returns a Kubelet, and starts nothing.
func New() *Kubelet {
	return &Kubelet{kubelet: host.Daemon{Name: wire.LogKubelet, Cause: lastError}, runtime: host.Daemon{Name: wire.LogRuntime}}
}

// finalError matches the last line of a kubelet that has given up.
var finalError = regexp.MustCompile(`(?m)^[EF]\d{4} [^\]]*\] (.*)\s*\z`)

func lastError(log string) string {
	if match := finalError.FindStringSubmatch(log); match != nil {
		return match[1]
	}
	return ""
}

// Daemons returns those that should be running.
func (k *Kubelet) Daemons() []*host.Daemon {
	if k.borrowed {
		return []*host.Daemon{&k.kubelet}
	}
	return []*host.Daemon{&k.kubelet, &k.runtime}
}

// Joined reports whether the kubelet has a certificate that it can still use.
func Joined() bool {
	const path = certDir + "/kubelet-client-current.pem"
	pair, err := tls.LoadX509KeyPair(path, path)
	return err == nil && time.Now().Before(pair.Leaf.NotAfter)
}

// Converge returns nil once both run, and the control plane has given the kubelet
// its certificate. It calls busy before a download.
func (k *Kubelet) Converge(ctx context.Context, join wire.Join, busy func(string)) error {
	program, err := obtain(ctx, join, busy)
	if err != nil {
		return err
	}
	if err := k.runRuntime(ctx, join); err != nil {
		return err
	}
	credentials, err := writeCredentials(join)
	if err != nil {
		return err
	}
	config := kubeletConfig(join)
	if err := host.Write(configPath, config, 0o644); err != nil {
		return err
	}
	// The head makes the Node, so that none is left that it does not know of.
	argv := []string{
		program, "--config=" + configPath, "--bootstrap-kubeconfig=" + bootstrapPath, "--kubeconfig=" + ownPath, "--cert-dir=" + certDir,
		"--hostname-override=" + join.Node, "--node-ip=" + join.Address,
	}
	err = k.kubelet.Ensure(ctx, host.Digest(append(argv, string(config), credentials)...), func() error { return host.Listening(healthPort) }, argv...)
	if err == nil && !Joined() {
		return fmt.Errorf("waiting for %s to give the kubelet its certificate; if that lasts, see its kubelet log", join.Server)
	}
	return err
}

// writeCredentials returns what the kubelet must restart to learn. A token that
// has been used stays in its file, and the head has revoked it.
func writeCredentials(join wire.Join) (string, error) {
	if err := errors.Join(os.MkdirAll(StateDir, 0o700), host.Write(authorityPath, join.Authority, 0o644)); err != nil {
		return "", err
	}
	token, err := host.Load[string](StateDir + "/token.json")
	if join.Token != "" && !Joined() {
		token, err = join.Token, host.Save(StateDir+"/token.json", join.Token)
	}
	if err != nil {
		return "", err
	} else if token == "" {
		return "", errors.New("waiting for a token from the head")
	}
	if own, err := os.ReadFile(ownPath); err == nil && !bytes.Contains(own, []byte(join.Server+"\n")) {
		// The kubelet writes it again, from the other file and its certificate.
		if err := os.Remove(ownPath); err != nil {
			return "", err
		}
	}
	bootstrap := bootstrapConfig(join, token)
	return string(bootstrap) + string(join.Authority), host.Write(bootstrapPath, bootstrap, 0o600)
}

func runtimeAnswers() error { return host.Answers(runtimeSocket) }

// runRuntime starts containerd, unless the machine's owner has.
func (k *Kubelet) runRuntime(ctx context.Context, join wire.Join) error {
	_, ours := k.runtime.Find()
	if !ours && host.Systemd() {
		// Pod networks need these. A failure shows when one is set up.
		_, _ = host.Run(ctx, time.Minute, "modprobe", "--all", "overlay", "br_netfilter")
		_, _ = host.Run(ctx, time.Minute, "sysctl", "-w", "net.ipv4.ip_forward=1", "net.bridge.bridge-nf-call-iptables=1")
	}
	if k.borrowed = !ours && runtimeAnswers() == nil; k.borrowed {
		return nil
	}
	if !ours && host.Systemd() {
		// At the next boot the package's own would take the socket first.
		if _, err := host.Run(ctx, time.Minute, "systemctl", "disable", "containerd.service"); err != nil && !strings.Contains(err.Error(), "does not exist") {
			return err
		}
	}
	config := runtimeConfig(join)
	if err := host.Write(runtimeConfigPath, []byte(config), 0o644); err != nil {
		return err
	}
	return k.runtime.Ensure(ctx, host.Digest(config), runtimeAnswers, "containerd", "--config", runtimeConfigPath)
}

// Leave stops the kubelet and the containers that are left, which are those of
// DaemonSets, and removes its credentials.
func (k *Kubelet) Leave(ctx context.Context) error {
	if _, err := os.Stat(configPath); err != nil {
		return os.RemoveAll(StateDir)
	}
	if err := k.kubelet.Stop(ctx); err != nil {
		return err
	}
	var err error
	if runtimeAnswers() == nil {
		ctr := []string{"ctr", "--address", runtimeSocket, "--namespace", "k8s.io", "tasks"}
		var tasks string
		tasks, err = host.Run(ctx, time.Minute, append(ctr, "list", "--quiet")...)
		for id := range strings.FieldsSeq(tasks) {
			_, _ = host.Run(ctx, time.Minute, append(ctr, "delete", "--force", id)...) // It may have ended with its pod.
		}
	}
	return errors.Join(err, os.RemoveAll(StateDir), os.RemoveAll(programDir))
}
