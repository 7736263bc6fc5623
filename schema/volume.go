package schema

// The kinds of volume.
const (
	VolumeFilestore = "filestore"
	VolumeLustre    = "lustre"
	// VolumeBucket is an existing bucket, through gcsfuse.
	VolumeBucket = "bucket"
	// VolumeHyperdiskML is an existing disk, attached to each worker.
	VolumeHyperdiskML = "hyperdisk-ml"
	VolumeNFS         = "nfs"
	// VolumeScratch is each worker's own Local SSD.
	VolumeScratch = "scratch"
)

// A Volume is a file system that the cluster's machines mount.
type Volume struct {
	Kind string `json:"kind"`
	// Tier is Filestore's.
	Tier               string `json:"tier"`
	SizeGiB            int64  `json:"sizeGiB"`
	MountPath          string `json:"mountPath"`
	DeletionProtection bool   `json:"deletionProtection"`
	// Existing names an instance, bucket or disk that is mounted, and neither made
	// nor changed. Tier, SizeGiB and DeletionProtection are then unset.
	Existing string `json:"existing"`
	// Source is HOST:/EXPORT for NFS, or NID:/FILESYSTEM for a Lustre that is not
	// looked up by name.
	Source string `json:"source,omitempty"`
	// Throughput is Managed Lustre's, in MB/s for each TiB.
	Throughput int  `json:"throughput,omitempty"`
	ReadOnly   bool `json:"readOnly,omitempty"`
	// Pools keeps a Hyperdisk ML or scratch volume to those pools, sorted. Neither
	// kind is ever on the head or the login node, and the other kinds are everywhere.
	Pools []string `json:"pools,omitempty"`
}

// Made reports whether the cluster makes the volume, and so pays for it.
func (v Volume) Made() bool {
	return (v.Kind == VolumeFilestore || v.Kind == VolumeLustre) && v.Existing == "" && v.Source == ""
}
