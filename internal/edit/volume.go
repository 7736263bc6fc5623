package edit

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// A NewVolume holds the fields to write. Those that are zero are left to defaults.
type NewVolume struct {
	Kind, MountPath, Tier, Existing, Source string
	SizeGiB                                 int64
	Throughput                              int
	ReadOnly                                *bool
	// Account, if set, becomes the machines' service account, which a bucket needs.
	Account string
}

func (v NewVolume) fields() []field {
	fields := written(field{"kind", v.Kind}, field{"tier", v.Tier}, field{"throughput", v.Throughput}, field{"sizeGiB", v.SizeGiB},
		field{"existing", v.Existing}, field{"source", v.Source}, field{"mountPath", v.MountPath})
	if v.ReadOnly != nil {
		fields = append(fields, field{"readOnly", *v.ReadOnly})
	}
	return fields
}

// AttachVolume returns the request that has a cluster mount a volume.
func AttachVolume(cluster, name string, v NewVolume) Request {
	return Request{cluster: cluster, title: fmt.Sprintf("Attach volume %s to %s", name, cluster), work: func(ctx context.Context, s *session) error {
		c, err := s.cluster(cluster)
		if err != nil {
			return err
		} else if err := checkKey("a volume", name); err != nil {
			return err
		}
		if _, exists := c.Volumes[name]; exists {
			return refuse(s.locate(cluster, "volumes", name), "cluster %s has a volume %s already; choose another name", cluster, name)
		}
		if v.Account != "" {
			if err := s.set(ctx, cluster, Setting{Path: []string{"gcp", "nodeServiceAccount"}, Value: v.Account}); err != nil {
				return err
			}
		}
		return s.addEntry(ctx, cluster, []string{"volumes", name}, v.fields())
	}}
}

// DetachVolume returns the request that unmounts a volume, and keeps its data.
func DetachVolume(cluster, name string) Request {
	return Request{cluster: cluster, title: fmt.Sprintf("Detach volume %s from %s", name, cluster), work: func(ctx context.Context, s *session) error {
		c, err := s.cluster(cluster)
		if err != nil {
			return err
		}
		v, exists := c.Volumes[name]
		if !exists {
			return Unknown("cluster "+cluster+" has no volume", name, slices.Collect(maps.Keys(c.Volumes)))
		} else if v.Made() {
			s.note("The volume %s-%s is kept with its files, and is billed until someone runs muster volumes delete.", cluster, name)
		}
		return s.removeEntry(ctx, cluster, []string{"volumes", name})
	}}
}
