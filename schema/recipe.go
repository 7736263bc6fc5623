package schema

// A Recipe says how an image is built.
type Recipe struct {
	// Base is an image path, spelt like a pool's.
	Base string `json:"base"`
	// Driver is a branch of NVIDIA's driver, such as "580". It is empty for none.
	Driver string `json:"driver"`
	// Slurm is a release, such as "25.11.4", or "distribution" for the base's package.
	Slurm string `json:"slurm"`
	// Scripts run as root after muster's own steps, in the order of their names.
	Scripts map[string]string `json:"scripts"`
	// Secrets maps a variable of the build's environment to a version in Secret
	// Manager: projects/P/secrets/NAME/versions/V.
	Secrets map[string]string `json:"secrets"`
	// ServiceAccount is the email of the account that the builder runs as, if any.
	ServiceAccount string `json:"serviceAccount"`
}

// A Build is a recipe completed for one kind of machine.
type Build struct {
	Recipe
	// Arch and Plugin are the machine type's.
	Arch   string `json:"arch"`
	Plugin string `json:"plugin"`
	// BareMetal is set for a type that drives its RDMA interfaces itself, as A4X Max does.
	BareMetal bool `json:"bareMetal,omitempty"`
	// Path is the first field that asks for it, such as "pools.train.image".
	Path string `json:"path"`
}

// Software is what is known of an image. All of it is empty for an image that
// muster did not build.
type Software struct {
	// Recipe is the name of a team's recipe, or "default".
	Recipe string `json:"recipe,omitempty"`
	// SlurmVersion is empty when Slurm is the distribution's.
	SlurmVersion string `json:"slurmVersion,omitempty"`
}
