package console

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/cost"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

type clusterPage struct {
	Summary  summary        `json:"summary"`
	Creator  string         `json:"creator,omitempty"`
	Created  time.Time      `json:"created,omitzero"`
	Reported time.Time      `json:"reported,omitzero" doc:"When the head wrote the report that this is drawn from."`
	Problems []string       `json:"problems" doc:"The cloud's and the head's own reasons."`
	Findings []plan.Finding `json:"findings"`
	// Kubernetes and Metrics decide which parts of a page apply.
	Kubernetes  bool              `json:"kubernetes"`
	Metrics     bool              `json:"metrics" doc:"Its head runs Prometheus."`
	Images      map[string]string `json:"images" doc:"What each pool, the head and the login node are pinned to."`
	Pools       []pool            `json:"pools"`
	Commitments []plan.Quote      `json:"commitments"`
	Users       []user            `json:"users"`
	Access      access            `json:"access"`
}

type pool struct {
	plan.PoolStatus
	WantedSize int                 `json:"wantedSize" doc:"The size on the branch, which may not be applied yet."`
	MaxSize    int                 `json:"maxSize"`
	Capacity   schema.Capacity     `json:"capacity"`
	Image      string              `json:"image,omitempty" doc:"As the config has it: a recipe's name, or a path."`
	Hardware   *schema.MachineType `json:"hardware,omitempty"`
	Hourly     *float64            `json:"hourly,omitempty" doc:"The price of one more machine and its disk. It is absent when that is unknown."`
}

type user struct {
	Name     string   `json:"name"`
	Email    string   `json:"email,omitempty"`
	Mine     bool     `json:"mine" doc:"It has the caller's email address."`
	Sudo     bool     `json:"sudo"`
	Disabled bool     `json:"disabled"`
	Keys     []sshKey `json:"keys"`
}

type sshKey struct {
	Label       string `json:"label"`
	Type        string `json:"type"`
	Fingerprint string `json:"fingerprint"`
}

type access struct {
	Node            string `json:"node,omitempty" doc:"The login node or, on Kubernetes, the head. It is absent while there is none."`
	Address         string `json:"address,omitempty"`
	ExternalAddress string `json:"externalAddress,omitempty"`
	HostKey         string `json:"hostKey,omitempty" doc:"The fingerprint of its host key."`
	OSLogin         bool   `json:"osLogin"`
}

type volumesPage struct {
	Freshness Freshness `json:"freshness"`
	Volumes   []volume  `json:"volumes"`
}

type volume struct {
	Name     string             `json:"name"`
	Category string             `json:"category" enum:"dataset,shared,parallel,local"`
	State    string             `json:"state" enum:"attached,attaching,detaching,kept,described,unknown"`
	Config   *schema.Volume     `json:"config,omitempty" doc:"Its entry, if it has one."`
	Cloud    *plan.VolumeStatus `json:"cloud,omitempty" doc:"What the cluster has made for it."`
}

type networkPage struct {
	Freshness       Freshness                      `json:"freshness"`
	GCP             *schema.GCP                    `json:"gcp,omitempty" doc:"It is absent on existing hosts, whose network is not muster's."`
	ExternalIP      *schema.ExternalIP             `json:"externalIP,omitempty"`
	ExternalAddress string                         `json:"externalAddress,omitempty"`
	SSHFrom         map[string]string              `json:"sshFrom"`
	Rules           map[string]schema.FirewallRule `json:"rules" doc:"One named GROUP.RULE comes from a group of the fleet's."`
}

// readCluster registers a read that needs nothing but the cluster.
func readCluster[Out any](c *Console, api huma.API, id, route, summary string, view func(subject, visitor) Out) {
	read(api, id, "/clusters/{cluster}"+route, summary, func(ctx context.Context, in *InCluster) (out Out, err error) {
		s, err := c.find(in.Cluster)
		if err != nil {
			return out, err
		}
		return view(s, visitorOf(ctx)), nil
	})
}

func (c *Console) routeCluster(api huma.API) {
	readCluster(c, api, "cluster", "", "A cluster's details, pools, users and way in", c.describe)
	readCluster(c, api, "volumes", "/volumes", "What a cluster mounts, and what it has left behind", func(s subject, _ visitor) volumesPage {
		return volumesPage{c.freshnessOf(s), s.volumes()}
	})
	readCluster(c, api, "network", "/network", "A cluster's VPC, address and firewall", func(s subject, _ visitor) networkPage {
		spec := cmp.Or(s.spec(), &schema.Cluster{})
		return networkPage{c.freshnessOf(s), spec.GCP, spec.Login.ExternalIP, s.access().ExternalAddress, mapped(spec.SSH.From), mapped(spec.Firewall.Rules)}
	})
}

func (c *Console) describe(s subject, v visitor) clusterPage {
	spec := cmp.Or(s.spec(), &schema.Cluster{})
	p := clusterPage{
		Summary: c.summarize(s, v), Creator: s.Creator, Created: s.Created, Reported: s.Reported, Problems: []string{}, Findings: listed(s.Findings),
		Kubernetes: spec.Kubernetes != nil, Metrics: spec.Metrics.Prometheus, Images: mapped(s.Images), Pools: s.pools(spec),
		Commitments: listed(s.plan.Commitments), Users: []user{}, Access: s.access(),
	}
	for _, text := range s.Problems {
		p.Problems = append(p.Problems, c.Hide(text))
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Users)) {
		account := spec.Users[name]
		u := user{name, account.Email, v.is(account.Email), account.Sudo, account.Disabled, []sshKey{}}
		for _, label := range slices.Sorted(maps.Keys(account.SSHKeys)) {
			kind, fingerprint := readKey(account.SSHKeys[label])
			u.Keys = append(u.Keys, sshKey{label, kind, fingerprint})
		}
		p.Users = append(p.Users, u)
	}
	return p
}

func readKey(line string) (kind, fingerprint string) {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return "", ""
	}
	return key.Type(), ssh.FingerprintSHA256(key)
}

func (s subject) access() access {
	if s.Spec == nil {
		return access{}
	}
	node := s.Node(cmp.Or(s.Spec.LoginName(), s.Spec.HeadName()))
	_, hostKey := readKey(node.HostKey)
	return access{node.Name, node.Address, node.ExternalAddress, hostKey, s.Spec.GCP != nil && s.Spec.GCP.OSLogin}
}

// pools lists those that have machines, and those that are only described so far.
func (s subject) pools(spec *schema.Cluster) []pool {
	statuses, unbuilt := listed(s.Pools), plan.PhaseAbsent
	if s.Phase == plan.PhaseUnknown {
		unbuilt = s.Phase
	}
	for name, described := range spec.Pools {
		if !slices.ContainsFunc(statuses, func(p plan.PoolStatus) bool { return p.Name == name }) {
			statuses = append(statuses, plan.PoolStatus{Name: name, MachineType: described.MachineType, Size: described.Least(), Phase: unbuilt})
		}
	}
	pools := []pool{}
	for _, status := range statuses {
		described := spec.Pools[status.Name]
		p := pool{PoolStatus: status, WantedSize: described.Size, MaxSize: described.MaxSize, Capacity: described.Capacity, Image: cmp.Or(described.Recipe, described.Image)}
		if hardware, known := spec.MachineTypes[described.MachineType]; known {
			p.Hardware, p.Hourly = &hardware, s.machinePrice(*spec, status.Name)
		}
		pools = append(pools, p)
	}
	slices.SortFunc(pools, func(a, b pool) int { return cmp.Compare(a.Name, b.Name) })
	return pools
}

var categories = map[string]string{
	schema.VolumeBucket: "dataset", schema.VolumeHyperdiskML: "dataset", schema.VolumeFilestore: "shared", schema.VolumeNFS: "shared",
	schema.VolumeLustre: "parallel", schema.VolumeScratch: "local", "disk": "local",
}

func (s subject) volumes() []volume {
	made, spec := map[string]*plan.VolumeStatus{}, cmp.Or(s.spec(), &schema.Cluster{})
	for _, status := range s.Volumes {
		if monthly, known := (cost.Book{Own: s.board.Fleet.Prices}).Volume(status); known {
			status.Monthly = &monthly
		}
		made[status.Name] = &status
	}
	changing := func(mountPath string) bool {
		return slices.ContainsFunc(s.plan.Changes, func(c plan.Change) bool { return c.Kind == plan.Mount && c.Name == mountPath })
	}
	volumes := []volume{}
	for _, name := range slices.Sorted(maps.Keys(spec.Volumes)) {
		entry, full := spec.Volumes[name], fmt.Sprintf("%s-%s", s.Name, name)
		v := volume{Name: name, Category: categories[entry.Kind], State: "attached", Config: &entry, Cloud: made[full]}
		switch delete(made, full); {
		case v.Cloud != nil && v.Cloud.Kept:
			v.State = "kept"
		case s.Phase == plan.PhaseUnknown:
			v.State = "unknown"
		case len(s.Nodes) == 0:
			v.State = "described"
		case changing(entry.MountPath):
			v.State = "attaching"
		}
		volumes = append(volumes, v)
	}
	for _, name := range slices.Sorted(maps.Keys(made)) {
		v := volume{Name: name, Category: categories[made[name].Kind], State: "detaching", Cloud: made[name]}
		if v.Cloud.Kept {
			v.State = "kept"
		} else if v.Cloud.Kind == "disk" {
			v.State = "attached"
		}
		volumes = append(volumes, v)
	}
	return volumes
}
