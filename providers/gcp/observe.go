package gcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// Observe implements providers.Provider.
func (p *Provider) Observe(ctx context.Context, clusters []schema.Cluster) providers.Inventory {
	surveys := surveys{}
	for _, c := range clusters {
		if surveys[c.GCP.Project] == nil {
			surveys[c.GCP.Project] = &survey{
				Provider: p, project: c.GCP.Project, fleet: c.Fleet,
				owned: map[string][]plan.Resource{}, taken: map[plan.Ref]bool{}, unknown: map[string]error{},
				used: map[plan.QuotaKey]int64{}, tenants: map[string][]tenant{},
			}
		}
		surveys[c.GCP.Project].sites = append(surveys[c.GCP.Project].sites, site{c})
	}
	var projects sync.WaitGroup
	for _, s := range surveys {
		projects.Go(func() { s.run(ctx) })
	}
	projects.Wait()

	inventory := providers.Inventory{
		Owned: map[string][]plan.Resource{}, Taken: map[plan.Ref]bool{}, Unknown: map[string]error{},
		Running: map[string]bool{}, Native: surveys,
	}
	for _, s := range surveys {
		for cluster, resources := range s.owned {
			inventory.Owned[cluster] = append(inventory.Owned[cluster], resources...)
		}
		maps.Copy(inventory.Taken, s.taken)
		maps.Copy(inventory.Unknown, s.unknown)
		for _, op := range s.operations {
			inventory.Running[computeOperation+partial(op.GetSelfLink())] = true
		}
		inventory.Quotas = append(inventory.Quotas, s.quotaList()...)
		inventory.Reservations = s.addReservations(inventory.Reservations)
		s.addFacts(&inventory.Facts)
	}
	return inventory
}

// surveys holds each project's survey.
type surveys map[string]*survey

// A survey is one reading of one project.
//
// Lists are not filtered by label: a name or a quota is taken by anyone's
// resource, and some kinds have no labels.
type survey struct {
	*Provider
	project, fleet string
	sites          []site

	// Each of these is written by one list, and read once all have ended.
	volumeSurvey
	buildSurvey
	preflightSurvey
	machines     []*computepb.Instance
	candidates   []*computepb.Instance
	bootDisks    map[string]bootDisk
	operations   []*computepb.Operation
	lookups      map[string]imageLookup
	used, limits map[plan.QuotaKey]int64
	// reserved holds the project's reservations by ZONE/NAME, if they were listed,
	// and holdings those that the fleet uses, in whatever project.
	reserved map[string]*computepb.Reservation
	holdings map[reservationKey]*holding
	// queues holds the fleet's, by name.
	queues map[string]*queue
	// These hold everyone's.
	placements               map[plan.Ref]*computepb.ResourcePolicy
	vpcs                     map[plan.Ref]*computepb.Network
	subnetworks, hostSubnets map[plan.Ref]*computepb.Subnetwork
	// filestores and reservedIPs hold everyone's, since a cluster may borrow them.
	filestores  []plan.Resource
	reservedIPs map[plan.Ref]*computepb.Address
	// externalNames holds the name of each reserved external address.
	externalNames map[string]string
	// served holds NETWORK/REGION where a stranger's NAT serves every subnet.
	served map[string]bool
	// running holds the targets of unfinished operations, and the request ID
	// tags of those whose target is a whole zone.
	running map[string]string

	mu      sync.Mutex
	owned   map[string][]plan.Resource
	taken   map[plan.Ref]bool
	unknown map[string]error
	// tenants holds what lives in each network and subnet, by its partial URL.
	tenants map[string][]tenant
}

func (s *survey) run(ctx context.Context) {
	var lists sync.WaitGroup
	list := func(what string, read func(context.Context) error) {
		lists.Go(func() {
			if err := read(ctx); err != nil {
				s.fail(fmt.Errorf("list the %s of project %s: %w", what, s.project, explain(err)), everySite)
			}
		})
	}
	// Mailboxes take two round trips and have no operations, so they start at once.
	list("buckets", s.listMailboxes)
	// The rest follows the operations, so that one that has ended has its result in the lists.
	if err := s.listOperations(ctx); err != nil {
		lists.Wait()
		clear(s.owned)
		clear(s.unknown)
		s.fail(fmt.Errorf("list the operations of project %s: %w", s.project, explain(err)), everySite)
		return
	}
	list("machines", func(ctx context.Context) error {
		err := s.listMachines(ctx)
		if err == nil {
			s.readOfferings(ctx)
		}
		return err
	})
	list("disks", s.listDisks)
	list("networks", s.listNetworks)
	list("subnets", s.listSubnets)
	list("routers", s.listRouters)
	list("firewall rules", s.listFirewalls)
	list("addresses", s.listAddresses)
	list("service accounts", s.listAccounts)
	list("Filestore instances", s.listFilestores)
	lists.Go(func() { s.readFilestoreQuotas(ctx) })
	lists.Go(func() { s.readBuckets(ctx) })
	lists.Go(func() {
		s.readComputeQuotas(ctx)
		s.readCommitments(ctx)
	})
	lists.Go(func() { s.readHostSubnets(ctx) })
	lists.Wait()
	lists.Go(func() { s.readReservations(ctx) })
	s.joinVolumes(ctx)
	s.readPlacements(ctx)
	s.readBuilds(ctx)
	lists.Wait()
	s.addQueues()
	s.addMachines()
	s.markRunning()
	s.markUsed()
	s.readImages(ctx)
	s.addPreflight()
}

func everySite(site) bool { return true }

// fail makes the clusters that depend on something unreadable unknown.
func (s *survey) fail(err error, affected func(site) bool) {
	if errors.Is(err, errNoCredentials) {
		err = errNoCredentials
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.sites {
		// Of several errors, the same one is kept each time.
		if earlier := s.unknown[c.Name]; affected(c) && (earlier == nil || err.Error() < earlier.Error()) {
			s.unknown[c.Name] = err
		}
	}
}

// unreachable records the places that an aggregated list left out. Google
// answers 200 without them, which would otherwise read as an empty zone.
func (s *survey) unreachable(places []string) {
	for _, place := range places {
		place = last(place)
		s.fail(fmt.Errorf("%s is unreachable, so Google left it out of its lists for project %s", place, s.project), func(c site) bool {
			return slices.Contains([]string{c.GCP.Zone, c.GCP.Region(), "global"}, place)
		})
	}
}

// add records a resource, as a cluster's if its marks say so.
func (s *survey) add(marks map[string]string, r plan.Resource) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken[r.Ref] = true
	if s.owns(marks) {
		s.owned[marks[labelCluster]] = append(s.owned[marks[labelCluster]], r)
	}
}

func (s *survey) owns(marks map[string]string) bool {
	return marks[labelFleet] == s.fleet && marks[labelCluster] != ""
}

// ref names a resource in the project, given the URL of its zone or region.
func (s *survey) ref(kind plan.Kind, place, name string) plan.Ref {
	if place == "" {
		return plan.Ref{Kind: kind, Scope: s.project, Name: name}
	}
	return plan.Ref{Kind: kind, Scope: s.project + "/" + last(place), Name: name}
}
