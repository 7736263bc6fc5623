package schema

// A Volume is a file system that the cluster's machines mount.
#Volume: {
	// kind is what provides it. The cluster can make a filestore or a lustre.
	// A bucket or a hyperdisk-ml is existing, nfs needs source, and scratch is each
	// worker's Local SSD. Default: "filestore". A change is refused.
	kind?: "filestore" | "lustre" | "bucket" | "hyperdisk-ml" | "nfs" | "scratch"
	// tier is Filestore's service tier. STANDARD and PREMIUM are older names for
	// BASIC_HDD and BASIC_SSD. Default: none; a new Filestore needs it. A change is
	// refused.
	tier?: #Tier
	// throughput is Managed Lustre's, in MB/s for each TiB: 125, 250, 500 or 1000.
	// Default: 500. A change is refused.
	throughput?: int & >=125 & <=1000 @want("125, 250, 500 or 1000")
	// sizeGiB is its capacity, which must fit the tier or the throughput. Default:
	// none; a new Filestore or Lustre needs it. Growing it applies in place.
	sizeGiB?: #Positive
	// mountPath is where it is mounted. It may not be one of the system's own
	// directories. A change applies in place.
	mountPath!: =~"^/[-_./A-Za-z0-9]*$" @want("an absolute path of letters, digits, dots, hyphens and underscores, such as \"/data\"")
	// deletionProtection keeps the volume from being deleted. Default: true. A
	// change applies in place.
	deletionProtection?: bool
	// existing names a Filestore or Lustre instance in the cluster's project and
	// network, a bucket, or a disk in its zone, which is mounted and never made,
	// changed or deleted. Default: none.
	existing?: =~"^([a-z0-9]([-_.a-z0-9]{0,220}[a-z0-9])?)?$" @want("a bare name, with no gs:// and no project")
	// source is HOST:/EXPORT for nfs, or ADDRESS@tcp:/NAME for a lustre that is not
	// looked up by name. Default: none. A change applies in place.
	source?: =~"^[A-Za-z0-9][-.A-Za-z0-9]*(@[a-z0-9]+)?:/[-_./A-Za-z0-9]*$" @want("HOST:/EXPORT, such as \"10.1.0.2:/home\", or ADDRESS@tcp:/NAME")
	// readOnly mounts it so. Default: true for a bucket, and always for a
	// hyperdisk-ml, which many machines share; otherwise false. A change applies in
	// place.
	readOnly?: bool
	// pools keeps a hyperdisk-ml or scratch volume to some pools. Default: every
	// pool for a disk, and those with Local SSD for scratch. A change applies in
	// place.
	pools?: [...string] @want("the name of a pool")
}
