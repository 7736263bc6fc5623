package wire

// Accounting describes the scheduler's accounts and qualities of service. A
// limit of zero is no limit, and lists are sorted.
type Accounting struct {
	Accounts        map[string]Account `json:"accounts"`
	QOS             map[string]QOS     `json:"qos"`
	HalfLifeMinutes int                `json:"halfLifeMinutes"`
}

// An Account is a team that jobs are charged to.
type Account struct {
	Parent     string   `json:"parent,omitempty"`
	FairShare  int      `json:"fairShare"`
	Users      []string `json:"users,omitempty"`
	QOS        []string `json:"qos,omitempty"`
	DefaultQOS string   `json:"defaultQos,omitempty"`
	MaxGPUs    int      `json:"maxGpus,omitempty"`
}

// A QOS is a quality of service.
type QOS struct {
	Priority int      `json:"priority,omitempty"`
	Preempts []string `json:"preempts,omitempty"`
	// OnPreempt is "requeue" or "cancel".
	OnPreempt      string `json:"onPreempt"`
	GraceSeconds   int    `json:"graceSeconds,omitempty"`
	MaxMinutes     int    `json:"maxMinutes,omitempty"`
	MaxGPUs        int    `json:"maxGpus,omitempty"`
	MaxGPUsPerUser int    `json:"maxGpusPerUser,omitempty"`
	MaxGPUsPerJob  int    `json:"maxGpusPerJob,omitempty"`
}
