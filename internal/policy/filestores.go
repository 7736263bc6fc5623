package policy

import (
	"cmp"

	"github.com/muster-hpc/muster/schema"
)

// filestores sums up who mounts what. A rule could do that from the clusters, but
// would do it again for each of them.
func filestores(clusters []schema.Cluster) map[string]filestore {
	all := map[string]filestore{}
	for _, c := range clusters {
		machines, counted := 1, map[string]bool{} // The head.
		if c.LoginName() != "" {
			machines++
		}
		for _, pool := range c.Pools {
			machines += pool.MaxSize + len(pool.Adopt)
		}
		for key, volume := range c.Volumes {
			if c.GCP == nil || volume.Kind != schema.VolumeFilestore {
				continue
			}
			name := c.GCP.Project + "/" + cmp.Or(volume.Existing, c.Name+"-"+key)
			f := all[name]
			if f.Tier == "" || volume.Existing == "" {
				f.Tier = volume.Tier
			}
			if c.State != schema.StateTerminated && !counted[name] {
				f.Clients += machines
			}
			all[name], counted[name] = f, true
		}
	}
	return all
}
