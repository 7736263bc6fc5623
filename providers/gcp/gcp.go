// Package gcp is the provider for Google Cloud.
//
// It has only ever run against muster's sandbox, which follows Google's
// published behaviour.
package gcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	cloudquotas "cloud.google.com/go/cloudquotas/apiv1"
	compute "cloud.google.com/go/compute/apiv1"
	"google.golang.org/api/file/v1"
	"google.golang.org/api/iam/v1"
	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"
	htransport "google.golang.org/api/transport/http"

	"github.com/muster-hpc/muster/internal/gapi"
	"github.com/muster-hpc/muster/internal/gcs"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
)

// Options configure a Provider.
type Options struct {
	// Sandbox is the URL that takes every call, with no credentials. When it is
	// empty, calls go to Google with Application Default Credentials.
	Sandbox string
	// Transport, if set, carries the calls in place of the network. The provider
	// adds its retries above it.
	Transport http.RoundTripper
}

// A Provider manages clusters on Google Cloud.
type Provider struct {
	client  *http.Client
	sandbox string
	// options make a client of an API that few commands use.
	options []option.ClientOption
	// offered holds each PROJECT/ZONE/TYPE of machine that is known to exist.
	offered sync.Map

	instances    *compute.InstancesClient
	disks        *compute.DisksClient
	networks     *compute.NetworksClient
	subnets      *compute.SubnetworksClient
	routers      *compute.RoutersClient
	firewalls    *compute.FirewallsClient
	addresses    *compute.AddressesClient
	reservations *compute.ReservationsClient
	blocks       *compute.ReservationBlocksClient
	subBlocks    *compute.ReservationSubBlocksClient
	policies     *compute.ResourcePoliciesClient
	templates    *compute.InstanceTemplatesClient
	groups       *compute.InstanceGroupManagersClient
	requests     *compute.InstanceGroupManagerResizeRequestsClient
	images       *compute.ImagesClient
	globalOps    *compute.GlobalOperationsClient
	regionOps    *compute.RegionOperationsClient
	zoneOps      *compute.ZoneOperationsClient
	quotas       *cloudquotas.Client
	storage      *storage.Service
	filestore    *file.Service
	iam          *iam.Service
}

var _ providers.Provider = (*Provider)(nil)

// New returns a provider. Credentials are looked for at its first call.
func New(ctx context.Context, o Options) (*Provider, error) {
	p := &Provider{sandbox: strings.TrimSuffix(o.Sandbox, "/")}
	if u, err := url.Parse(p.sandbox); p.sandbox != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "") {
		return nil, fmt.Errorf("the sandbox's address %q is not a URL; use the last line that muster sandbox up prints", o.Sandbox)
	}
	direct := http.DefaultTransport.(*http.Transport).Clone()
	direct.MaxIdleConnsPerHost = parallelCalls
	transport := gapi.Retrying(cmp.Or[http.RoundTripper](o.Transport, direct))
	if p.sandbox == "" {
		transport = withDefaultCredentials(ctx, transport)
	} else {
		direct.Proxy = nil
	}
	p.client = &http.Client{Transport: transport}

	b := builder{ctx: ctx, options: []option.ClientOption{option.WithHTTPClient(&http.Client{Transport: final{transport}}), option.WithTelemetryDisabled()}}
	if p.sandbox != "" {
		b.options = append(b.options, option.WithEndpoint(p.sandbox))
	}
	p.options = b.options
	p.instances = build(&b, compute.NewInstancesRESTClient)
	p.disks = build(&b, compute.NewDisksRESTClient)
	p.networks = build(&b, compute.NewNetworksRESTClient)
	p.subnets = build(&b, compute.NewSubnetworksRESTClient)
	p.routers = build(&b, compute.NewRoutersRESTClient)
	p.firewalls = build(&b, compute.NewFirewallsRESTClient)
	p.addresses = build(&b, compute.NewAddressesRESTClient)
	p.reservations = build(&b, compute.NewReservationsRESTClient)
	p.blocks = build(&b, compute.NewReservationBlocksRESTClient)
	p.subBlocks = build(&b, compute.NewReservationSubBlocksRESTClient)
	p.policies = build(&b, compute.NewResourcePoliciesRESTClient)
	p.templates = build(&b, compute.NewInstanceTemplatesRESTClient)
	p.groups = build(&b, compute.NewInstanceGroupManagersRESTClient)
	p.requests = build(&b, compute.NewInstanceGroupManagerResizeRequestsRESTClient)
	p.images = build(&b, compute.NewImagesRESTClient)
	p.globalOps = build(&b, compute.NewGlobalOperationsRESTClient)
	p.regionOps = build(&b, compute.NewRegionOperationsRESTClient)
	p.zoneOps = build(&b, compute.NewZoneOperationsRESTClient)
	p.quotas = build(&b, cloudquotas.NewRESTClient)
	p.filestore = build(&b, file.NewService)
	p.iam = build(&b, iam.NewService)
	var err error
	p.storage, err = gcs.Service(ctx, p.client, p.sandbox)
	return p, errors.Join(b.err, err)
}

// parallelCalls bounds the calls that one step has in flight.
const parallelCalls = 16

type builder struct {
	ctx     context.Context
	options []option.ClientOption
	err     error
}

func build[C any](b *builder, constructor func(context.Context, ...option.ClientOption) (C, error)) C {
	client, err := constructor(b.ctx, b.options...)
	b.err = errors.Join(b.err, err)
	return client
}

type lazyTransport func() (http.RoundTripper, error)

func (t lazyTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	transport, err := t()
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(req)
}

var errNoCredentials = errors.New("no Google credentials were found; run gcloud auth application-default login, " +
	"or try muster without a cloud: see muster sandbox --help")

func withDefaultCredentials(ctx context.Context, base http.RoundTripper) http.RoundTripper {
	return lazyTransport(sync.OnceValues(func() (http.RoundTripper, error) {
		transport, err := htransport.NewTransport(ctx, base, option.WithScopes(cloudPlatformScope), option.WithTelemetryDisabled())
		if err != nil {
			return nil, fmt.Errorf("%w (%w)", errNoCredentials, err)
		}
		return transport, nil
	}))
}

const cloudPlatformScope = "https://www.googleapis.com/auth/cloud-platform"

// Mailbox implements providers.Provider.
func (p *Provider) Mailbox(ctx context.Context, c schema.Cluster) (objects.Store, error) {
	return p.Bucket(ctx, site{c}.bucket(), "")
}

// Bucket opens the objects below prefix in any bucket, such as a fleet's store.
func (p *Provider) Bucket(ctx context.Context, name, prefix string) (objects.Store, error) {
	return gcs.Open(ctx, p.client, p.sandbox, name, prefix)
}
