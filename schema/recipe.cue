package schema

// A Recipe says how an image is built. Besides what it names, the image gets
// DCGM, enroot, pyxis and the NCCL plugin of the machines that it is built for.
#Recipe: {
	// base is the image to start from, spelt like a pool's. A family is resolved
	// when the image is built. Default: Ubuntu 24.04, with NVIDIA's driver for
	// machines that have GPUs; 22.04 for A3 High and A3 Edge.
	base?: #Image
	// driver is a branch of NVIDIA's driver. Machines without GPUs get none.
	// Default: "580", or "570" for A3 High and A3 Edge.
	driver?: =~"^[0-9]{3}$" @want("a driver branch in quotes, such as \"580\"")
	// slurm is the release of Slurm to install. Default: slurm.version.
	slurm?: #SlurmVersion
	// scripts run as root after muster's own steps, in the order of their names.
	// Default: none.
	scripts?: [#Name]: #Script
	// secrets puts secrets in the build's environment. The builder reads them
	// itself, as serviceAccount. Default: none.
	secrets?: [#Variable]: #Secret
	// serviceAccount is an existing account that the builder runs as. Default:
	// none.
	serviceAccount?: #ServiceAccount
}
