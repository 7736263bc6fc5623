//go:build linux

package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/host"
)

// rereadAfter is how soon a kubeconfig that has been replaced is noticed.
const rereadAfter = time.Minute

// A plane is a connection to the control plane, with one kubeconfig.
type plane struct {
	kubernetes.Interface
	// source names the kubeconfig, and text is what it held when last read.
	source string
	text   []byte
	read   time.Time

	server       string
	authority    []byte
	version, dns string
	// ready is set once the control plane lets kubelets join.
	ready bool

	pods cache.SharedIndexInformer
	stop context.CancelFunc
}

const byNode = "node"

// connect keeps a connection that works, even if the kubeconfig can no longer be read.
func (c *Controller) connect(ctx, life context.Context) error {
	if c.orders.Kubernetes == nil {
		return fmt.Errorf("%w: the orders are for Slurm, and this head runs Kubernetes", head.ErrRejected)
	}
	source, current := c.orders.Kubernetes.Kubeconfig, c.plane.Load()
	kept := current != nil && current.source == source
	if kept && time.Since(current.read) < rereadAfter && (c.unread == nil || time.Since(current.read) < rereadAfter/12) {
		return nil
	}
	text, err := c.ReadSecret(ctx, source)
	if kept {
		if current.read = time.Now(); err != nil {
			c.Log.Warn("read the kubeconfig again", "name", source, "error", err)
		}
		if err != nil || bytes.Equal(text, current.text) {
			return current.survey(ctx)
		}
	}
	if err != nil {
		return fmt.Errorf("the kubeconfig %s cannot be read: %w", source, err)
	}
	next, err := dial(text)
	if err == nil {
		next.source, next.text, next.read = source, text, time.Now()
		if err = cmp.Or(next.survey(ctx), c.recognise(ctx, next)); err == nil {
			err = next.watch(ctx, life)
		}
	}
	if err != nil {
		if kept {
			c.Log.Warn("use the new kubeconfig", "name", source, "error", err)
			return nil
		}
		return fmt.Errorf("the kubeconfig %s does not work: %w", source, err)
	}
	if c.plane.Store(next); current != nil {
		current.stop()
	}
	return nil
}

// dial quotes nothing of the text, which is a secret, but the server's address.
func dial(text []byte) (*plane, error) {
	file, err := clientcmd.Load(text)
	if err != nil {
		return nil, errors.New("it is not a kubeconfig; store what kubectl config view --minify --flatten prints")
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err == nil {
		err = rest.LoadTLSFiles(config)
	}
	if err != nil {
		return nil, errors.New("it lacks a current context, or names files that the head does not have; store what kubectl config view --minify --flatten prints")
	}
	server, err := url.Parse(config.Host)
	if err != nil || server.Scheme != "https" || server.User != nil {
		return nil, errors.New("its server is not a plain https:// URL; correct that")
	}
	if address, _ := netip.ParseAddr(server.Hostname()); address.IsLoopback() || server.Hostname() == "localhost" {
		return nil, fmt.Errorf("its server is %s, where no worker can reach it; give the control plane's address", config.Host)
	}
	if config.Insecure {
		return nil, errors.New("it skips the check of the server's certificate, which a worker must make; give it the certificate authority")
	}
	config.QPS, config.Burst, config.UserAgent, config.WarningHandler = 100, 200, "muster", rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, errors.New("its certificates or its key cannot be used; store what kubectl config view --minify --flatten prints")
	}
	return &plane{Interface: client, server: config.Host, authority: config.CAData}, nil
}

// survey reads what workers must be told of the control plane.
func (p *plane) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	var info version.Info
	body, err := p.Discovery().RESTClient().Get().AbsPath("/version").Do(ctx).Raw()
	if err == nil {
		err = json.Unmarshal(body, &info)
	}
	if err != nil {
		return p.explain(err)
	}
	p.version = info.GitVersion
	service, err := p.CoreV1().Services(metav1.NamespaceSystem).Get(ctx, "kube-dns", metav1.GetOptions{})
	if err == nil {
		p.dns = service.Spec.ClusterIP
	} else if !apierrors.IsNotFound(err) {
		return p.explain(err)
	}
	return nil
}

// callLimit is short enough for a report to say why the control plane is unread.
const callLimit = 8 * time.Second

func (p *plane) explain(err error) error {
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%s does not accept its credentials; store a kubeconfig that has not expired", p.server)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w; give its user the rights that muster's manual lists for Kubernetes", err)
	}
	return fmt.Errorf("reach %s: %w", p.server, err)
}

// recognise refuses another control plane than the one that the nodes have joined.
// It would show no pod on any of them.
func (c *Controller) recognise(ctx context.Context, p *plane) error {
	system, err := p.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return p.explain(err)
	}
	if !c.state.Founded.Equal(c.orders.Founded) && len(c.workers()) == 0 {
		// The state is an earlier cluster's, of the same name.
		c.state = state{}
	}
	if c.state.Worked && c.state.Plane != system.UID {
		return fmt.Errorf("%w: %s is not the control plane that the nodes have joined; restore the kubeconfig, or describe a new cluster", head.ErrRejected, p.server)
	}
	c.state.Plane, c.state.Founded = system.UID, c.orders.Founded
	return c.save()
}

// watch follows every pod, so that a pass need not list them.
func (p *plane) watch(ctx, life context.Context) error {
	source := cache.NewListWatchFromClient(p.CoreV1().RESTClient(), "pods", metav1.NamespaceAll, fields.Everything())
	p.pods = cache.NewSharedIndexInformer(source, &corev1.Pod{}, 0, cache.Indexers{
		byNode: func(object any) ([]string, error) { return []string{object.(*corev1.Pod).Spec.NodeName}, nil },
	})
	var failure atomic.Pointer[error]
	err := errors.Join(
		p.pods.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { failure.Store(&err) }),
		p.pods.SetTransform(func(object any) (any, error) {
			if pod, ok := object.(*corev1.Pod); ok {
				pod.ManagedFields = nil
			}
			return object, nil
		}),
	)
	if err != nil {
		return err
	}
	life, p.stop = context.WithCancel(life)
	go p.pods.RunWithContext(life)
	err = host.Await(ctx, passLimit, func() error {
		if p.pods.HasSynced() || failure.Load() != nil {
			return nil
		}
		return errors.New("its pods are still being listed")
	})
	if failed := failure.Load(); failed != nil && !p.pods.HasSynced() {
		err = p.explain(*failed)
	}
	if err != nil {
		p.stop()
	}
	return err
}

// podsOn returns the pods that were last seen on a node or, for no name, on none.
func (p *plane) podsOn(node string) (pods []*corev1.Pod) {
	objects, _ := p.pods.GetIndexer().ByIndex(byNode, node) // The index exists.
	for _, object := range objects {
		pods = append(pods, object.(*corev1.Pod))
	}
	return pods
}
