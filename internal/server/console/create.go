package console

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/schema"
)

type poolInput struct {
	Name        string   `json:"name"`
	MachineType string   `json:"machineType,omitempty"`
	Size        *int     `json:"size,omitempty" minimum:"0" maximum:"1000000"`
	Model       string   `json:"model,omitempty" enum:"on-demand,spot,flex-start,reservation"`
	Reservation string   `json:"reservation,omitempty"`
	Image       string   `json:"image,omitempty"`
	Hosts       []string `json:"hosts,omitempty" doc:"On existing hosts, these take the place of all the above."`
}

// over returns a pool with the fields that are given, and the others of another.
func (p poolInput) over(was edit.NewPool) edit.NewPool {
	if cmp.Or(p.Model, was.Model) != was.Model {
		was.Reservation = ""
	}
	return edit.NewPool{
		MachineType: cmp.Or(p.MachineType, was.MachineType), Size: *cmp.Or(p.Size, &was.Size), Image: cmp.Or(p.Image, was.Image),
		Model: cmp.Or(p.Model, was.Model), Reservation: cmp.Or(p.Reservation, was.Reservation), Hosts: p.Hosts,
	}
}

type homeInput struct {
	Tier    string `json:"tier"`
	SizeGiB int64  `json:"sizeGiB" minimum:"1"`
}

// A clusterInput is the one form of a new cluster and of a clone.
type clusterInput struct {
	Name       string      `json:"name" doc:"A clone's is made up if this is empty."`
	Project    string      `json:"project,omitempty" doc:"The default is the shared files'."`
	Zone       string      `json:"zone,omitempty"`
	Pools      []poolInput `json:"pools,omitempty" maxItems:"32" doc:"A clone has its source's pools, and of each the fields that are left out."`
	Home       *homeInput  `json:"home,omitempty" doc:"A Filestore for /home, which a clone cannot be given."`
	Partitions bool        `json:"partitions,omitempty" doc:"A clone copies its source's partitions."`
	NewVolumes bool        `json:"newVolumes,omitempty" doc:"A clone gets empty volumes, in place of mounting its source's."`
}

// form lays the input over some pools, which it changes.
func (in clusterInput) form(pools map[string]edit.NewPool) (edit.Form, error) {
	form := edit.Form{Project: in.Project, Zone: in.Zone, Pools: pools}
	for i, p := range in.Pools {
		if slices.ContainsFunc(in.Pools[:i], func(other poolInput) bool { return other.Name == p.Name }) || len(p.Hosts) > 0 {
			return form, huma.Error422UnprocessableEntity(fmt.Sprintf("pool %q: each pool needs a name of its own, and a machine type in place of hosts", p.Name))
		}
		form.Pools[p.Name] = p.over(pools[p.Name])
	}
	if in.Home != nil {
		form.Home = &edit.NewVolume{Tier: in.Home.Tier, SizeGiB: in.Home.SizeGiB, MountPath: "/home"}
	}
	return form, nil
}

type createCall struct {
	Digest string `query:"digest" doc:"That of the preview. If the edit would now be another, it is refused."`
	Body   clusterInput
}

func (c *Console) routeCreation(api huma.API) {
	create := action{name: "create", summary: "Describe a new cluster on Google Cloud", role: admin}
	both(c, api, create, "/actions/create", func(ctx context.Context, d deed, in *createCall) (p proposal, cluster string, err error) {
		form, err := in.Body.form(map[string]edit.NewPool{})
		if d.digest = in.Digest; err == nil {
			p, err = c.propose(ctx, d, edit.Create(in.Body.Name, form))
		}
		return p, in.Body.Name, err
	})
	act(c, api, action{name: "clone", summary: "Describe a new cluster from this one's settings", role: admin, bars: needs(inCloud)}, c.clone)
	read(api, "clone-form", "/clusters/{cluster}/clone-form", "What a clone would have, to change and send to the action clone", func(_ context.Context, in *InCluster) (clusterInput, error) {
		s, err := c.find(in.Cluster)
		if err != nil {
			return clusterInput{}, err
		} else if why := inCloud(s); why != "" {
			return clusterInput{}, huma.Error409Conflict(why)
		}
		form := edit.FormOf(*s.spec(), s.ClusterStatus)
		filled := clusterInput{Project: form.Project, Zone: form.Zone}
		for n := 2; filled.Name == "" || s.board.clusters[filled.Name] != nil; n++ {
			filled.Name = edit.CloneName(*s.spec(), n)
		}
		for _, name := range slices.Sorted(maps.Keys(form.Pools)) {
			p := form.Pools[name]
			filled.Pools = append(filled.Pools, poolInput{Name: name, MachineType: p.MachineType, Size: &p.Size, Model: p.Model, Reservation: p.Reservation, Image: p.Image})
		}
		return filled, nil
	})
}

func (c *Console) clone(ctx context.Context, d deed, s subject, in clusterInput) (proposal, error) {
	form, err := in.form(edit.FormOf(*s.spec(), s.ClusterStatus).Pools)
	if err != nil {
		return proposal{}, err
	} else if form.Home != nil {
		return proposal{}, huma.Error422UnprocessableEntity("a clone has its source's volumes; attach another once it exists")
	}
	r, _, err := c.backend.Connect(ctx)
	if err != nil {
		return proposal{}, err
	}
	inventory := r.Provider.Observe(ctx, []schema.Cluster{*s.spec()})
	if err := inventory.Unknown[s.Name]; err != nil {
		return proposal{}, fmt.Errorf("the network and volumes of cluster %s are unknown: %w", s.Name, err)
	}
	options := edit.CloneOptions{Name: in.Name, Partitions: in.Partitions, NewVolumes: in.NewVolumes, Form: &form}
	return c.propose(ctx, d, edit.Clone(edit.Origin{Status: s.ClusterStatus, Owned: inventory.Owned}, options))
}
