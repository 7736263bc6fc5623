package load

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/schema"
)

func TestLoopAndSSHGetOneSpelling(t *testing.T) {
	c := lab(t, `cluster: ssh: from: {vpn: "10.20.0.0/16", bastion: "10.1.2.3"}
cluster: loop: {drift: "report", suspend: true}
cluster: loop: freeze: {
	weekend: days: ["sun", "sat", "sun"]
	night: {days: ["fri"], start: "9:30", end: "24:00", timeZone: "Europe/Paris"}
	paper: {from: "2027-07-01", until: "2027-12-01 18:00", timeZone: "Europe/Paris"}
	demo: {from: "2027-07-01T09:00Z", until: "2027-07-01T12:00:00-07:00"}
}`)
	want := schema.Loop{Drift: schema.DriftReport, Suspend: true, Freeze: map[string]schema.Window{
		"weekend": {Days: []string{"sat", "sun"}, Start: "00:00", End: "00:00", TimeZone: "UTC"},
		"night":   {Days: []string{"fri"}, Start: "09:30", End: "00:00", TimeZone: "Europe/Paris"},
		"paper":   {Days: []string{}, From: "2027-07-01T00:00:00+02:00", Until: "2027-12-01T18:00:00+01:00", TimeZone: "Europe/Paris"},
		"demo":    {Days: []string{}, From: "2027-07-01T09:00:00Z", Until: "2027-07-01T12:00:00-07:00", TimeZone: "UTC"},
	}}
	if diff := cmp.Diff(want, c.Loop); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(map[string]string{"vpn": "10.20.0.0/16", "bastion": "10.1.2.3/32"}, c.SSH.From); diff != "" {
		t.Error(diff)
	}
}

func TestLimitsWaiversAndPricesLoadWithTheirPlaces(t *testing.T) {
	const file = "clusters/fleet.cue"
	config := valid(t, files{labFile: minimal, file: `package clusters
fleet: limits: {monthlyBudget: 250K, clusters: lab: monthlyBudget: 9_000, machineTypes: ["g2-*", "a3 high"]}
fleet: waivers: rush: {rule: "fleet-budget", cluster: "lab", reason: "a deadline", expires: "2027-03-31"}
fleet: prices: machines: "g2-standard-4": {"on-demand": 0.5, reservation: 1}
fleet: prices: filestore: PREMIUM: 0.2
`})
	want := schema.Fleet{
		Name: "default", Store: ".muster", MachineTypes: map[string]schema.MachineType{}, Clusters: config.Fleet.Clusters,
		Limits: schema.Limits{
			MonthlyBudget: 250000, Clusters: map[string]schema.ClusterLimits{"lab": {MonthlyBudget: 9000}}, MachineTypes: []string{"a3 high", "g2-*"},
		},
		Waivers:   map[string]schema.Waiver{"rush": {Rule: "fleet-budget", Cluster: "lab", Reason: "a deadline", Expires: "2027-03-31", File: file, Line: 3}},
		Firewalls: map[string]map[string]schema.FirewallRule{},
		Prices: schema.Prices{
			Machines: map[string]map[string]float64{"g2-standard-4": {"on-demand": 0.5, "reservation": 1}},
			Disks:    map[string]float64{}, Filestore: map[string]float64{"BASIC_SSD": 0.2}, Lustre: map[string]float64{},
		},
	}
	if diff := cmp.Diff(want, config.Fleet); diff != "" {
		t.Error(diff)
	}
	for path, line := range map[string]int{"limits.monthlyBudget": 2, "prices.machines.g2-standard-4.on-demand": 4, "prices.filestore.BASIC_SSD": 5} {
		if got := config.Locate(path); got != (Position{file, line}) {
			t.Errorf("%s is at %v, want line %d", path, got, line)
		}
	}
}
