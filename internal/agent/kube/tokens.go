//go:build linux

package kube

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-hpc/muster/internal/wire"
)

// https://kubernetes.io/docs/reference/access-authn-authz/kubelet-tls-bootstrapping/
const (
	tokenLife  = 15 * time.Minute
	tokenGroup = "system:bootstrappers:muster"
	csrRoles   = "system:certificates.k8s.io:certificatesigningrequests:"
)

// bindings let a token's holder get a node's certificate, and a node renew its own.
var bindings = []struct{ name, role, group string }{
	{"muster:request-certificate", "system:node-bootstrapper", tokenGroup},
	{"muster:approve-certificate", csrRoles + "nodeclient", tokenGroup},
	{"muster:renew-certificate", csrRoles + "selfnodeclient", "system:nodes"},
}

// A token lets one machine's kubelet ask for its certificate.
type token struct {
	id, secret string
	expires    time.Time
}

func (t token) name() string { return "bootstrap-token-" + t.id }

// admit tells each worker how to join. It mints a token for one that has enrolled
// and has no certificate, and revokes the others.
func (c *Controller) admit(ctx context.Context) error {
	p, settings := c.plane.Load(), c.orders.Kubernetes
	if !p.ready {
		if err := c.prepare(ctx, p); err != nil {
			return fmt.Errorf("let kubelets join: %w", p.explain(err))
		}
	}
	var failed error
	joins, tokens := map[string]wire.Join{}, map[string]token{}
	for _, member := range c.workers() {
		if c.nodeOf(member) == nil {
			continue
		}
		join := wire.Join{
			Node: nodeName(member), Address: member.Address, Server: p.server, Authority: p.authority, Version: p.version,
			ClusterDNS: cmp.Or(settings.ClusterDNS, p.dns), SandboxImage: settings.SandboxImage, Downloads: settings.Downloads,
			GPUs: c.orders.Hardware[member.MachineType].GPUs, Vacant: c.closings[member.InstanceID].empty,
		}
		if agent := c.agentOf(member); agent.Boot != "" && !agent.Joined && agent.Silent.IsZero() {
			t, err := c.tokens[member.InstanceID], error(nil)
			if time.Until(t.expires) < tokenLife/3 {
				t, err = c.mint(ctx, member)
			}
			if failed = errors.Join(failed, err); err == nil {
				tokens[member.InstanceID], join.Token = t, t.id+"."+t.secret
			}
		}
		joins[member.InstanceID] = join
	}
	for id, t := range c.tokens {
		if tokens[id] == t {
			continue
		}
		// One that cannot be revoked expires.
		if err := p.CoreV1().Secrets(metav1.NamespaceSystem).Delete(ctx, t.name(), metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			c.Log.Warn("revoke a token", "id", t.id, "error", err)
		}
	}
	c.tokens = tokens
	c.Admit(joins)
	return failed
}

// prepare makes the bindings, and revokes the tokens that an earlier head left.
func (c *Controller) prepare(ctx context.Context, p *plane) error {
	for _, b := range bindings {
		all := p.RbacV1().ClusterRoleBindings()
		_, err := all.Get(ctx, b.name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = all.Create(ctx, &rbacv1.ClusterRoleBinding{
				ObjectMeta: metav1.ObjectMeta{Name: b.name},
				RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: b.role},
				Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: b.group}},
			}, metav1.CreateOptions{})
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	if err := p.CoreV1().Secrets(metav1.NamespaceSystem).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: c.marks().String()}); err != nil {
		return err
	}
	clear(c.tokens)
	p.ready = true
	return nil
}

func (c *Controller) mint(ctx context.Context, member wire.Member) (token, error) {
	random := strings.ToLower(rand.Text())
	t := token{id: random[:6], secret: random[6:22], expires: time.Now().Add(tokenLife)}
	_, err := c.plane.Load().CoreV1().Secrets(metav1.NamespaceSystem).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: t.name(), Labels: c.marks()},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{
			"token-id": t.id, "token-secret": t.secret, "expiration": t.expires.UTC().Format(time.RFC3339),
			"usage-bootstrap-authentication": "true", "auth-extra-groups": tokenGroup, "description": "muster: for " + member.Name,
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return token{}, fmt.Errorf("mint a token for %s: %w", member.Name, err)
	}
	c.Log.Info("mint a token", "machine", member.Name, "id", t.id)
	return t, nil
}
