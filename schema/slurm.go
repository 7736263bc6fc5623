package schema

// A Partition is a Slurm queue over one or more pools.
type Partition struct {
	Pools   []string `json:"pools"`
	Default bool     `json:"default"`
	// MaxTime is a duration that time.ParseDuration reads, in whole minutes,
	// or empty for no limit.
	MaxTime  string `json:"maxTime"`
	Priority int    `json:"priority"`
	// Exclusive gives each job whole nodes.
	Exclusive bool `json:"exclusive"`
	// AllowGroups is empty when everyone may submit.
	AllowGroups []string `json:"allowGroups"`
}

// Slurm holds settings of the scheduler itself.
type Slurm struct {
	// Version is the release that recipes install unless they name another.
	Version   string `json:"version"`
	ExtraConf string `json:"extraConf"`
	// Prolog and Epilog are scripts that run on each of a job's nodes, and the
	// other two run on the head.
	Prolog           string `json:"prolog"`
	Epilog           string `json:"epilog"`
	ControllerProlog string `json:"controllerProlog"`
	ControllerEpilog string `json:"controllerEpilog"`
	// Accounting is nil when the cluster runs no accounting database.
	Accounting *Accounting `json:"accounting,omitempty"`
}

// Accounting describes Slurm's accounts and qualities of service. Durations are
// as time.ParseDuration reads them, and a limit of zero is no limit.
type Accounting struct {
	Accounts map[string]Account `json:"accounts"`
	QOS      map[string]QOS     `json:"qos"`
	// FairShareHalfLife is how long past use takes to count for half.
	FairShareHalfLife string `json:"fairShareHalfLife"`
}

// An Account is a team that jobs are charged to.
type Account struct {
	// Parent is empty for an account at the top.
	Parent    string `json:"parent"`
	FairShare int    `json:"fairShare"`
	// Users and QOS hold true for each member, and each quality of service that
	// members may ask for.
	Users      map[string]bool `json:"users"`
	QOS        map[string]bool `json:"qos"`
	DefaultQOS string          `json:"defaultQos"`
	// MaxGPUs bounds the running jobs of the account and those below it together.
	MaxGPUs int `json:"maxGpus"`
}

// A QOS is a quality of service.
type QOS struct {
	Priority int `json:"priority"`
	// Preempts holds true for each quality of service whose jobs give way to its own.
	Preempts map[string]bool `json:"preempts"`
	// OnPreempt is what happens to its own jobs when they give way: "requeue" or "cancel".
	OnPreempt      string `json:"onPreempt"`
	GraceTime      string `json:"graceTime"`
	MaxTime        string `json:"maxTime"`
	MaxGPUs        int    `json:"maxGpus"`
	MaxGPUsPerUser int    `json:"maxGpusPerUser"`
	MaxGPUsPerJob  int    `json:"maxGpusPerJob"`
}
