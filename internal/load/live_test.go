package load

import (
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/schema"
)

func TestRolloutsHaveOneSpelling(t *testing.T) {
	for text, want := range map[string]schema.Rollout{
		`maxUnavailable: 3, readyTimeout: "90s"`:     {MaxUnavailable: "3", MaxAtRisk: 1, ReadyTimeout: "1m30s"},
		`maxUnavailable: "3", drainDeadline: "1d5s"`: {MaxUnavailable: "3", MaxAtRisk: 1, ReadyTimeout: "30m", DrainDeadline: "24h5s"},
		`maxUnavailable: 0, maxAtRisk: 0`:            {MaxUnavailable: "0", ReadyTimeout: "30m"},
		`maxUnavailable: "0%"`:                       {MaxUnavailable: "0", MaxAtRisk: 1, ReadyTimeout: "30m"},
		`maxUnavailable: *"05%" | int`:               {MaxUnavailable: "5%", MaxAtRisk: 1, ReadyTimeout: "30m"},
	} {
		if got := lab(t, "cluster: pools: gpu: rollout: {"+text+"}").Pools["gpu"].Rollout; got != want {
			t.Errorf("%s gives %+v", text, got)
		}
	}
}

func TestABreakersLimitHasOneSpelling(t *testing.T) {
	if got := lab(t, `cluster: repair: breakerLimit: "05%"`).Repair.BreakerLimit; got != "5%" {
		t.Errorf("05%% gives %s", got)
	}
	if got := report(load(t, files{labFile: minimal + `cluster: repair: breakerLimit: "00%"`})); !strings.Contains(got, "would stop every repair") {
		t.Errorf("00%% gives: %s", got)
	}
}

func TestEmptyBracesTurnThingsOn(t *testing.T) {
	c := lab(t, "cluster: {login: externalIP: {}, slurm: accounting: {}}")
	want := &schema.Accounting{Accounts: map[string]schema.Account{}, QOS: map[string]schema.QOS{}, FairShareHalfLife: "168h"}
	if diff := cmp.Diff(want, c.Slurm.Accounting); diff != "" || c.Login.ExternalIP == nil {
		t.Error(diff, c.Login.ExternalIP)
	}
}

func TestAccountingHasDefaults(t *testing.T) {
	got := lab(t, `cluster: slurm: accounting: {
		accounts: {a: {parent: "root", users: gone: false}, b: {parent: "a", fairShare: 0, qos: low: true, defaultQos: "low"}}
		qos: low: {graceTime: "120s", maxTime: "1d"}
	}`).Slurm.Accounting
	none := map[string]bool{}
	want := &schema.Accounting{
		Accounts: map[string]schema.Account{
			"a": {FairShare: 1, Users: none, QOS: none},
			"b": {Parent: "a", Users: none, QOS: map[string]bool{"low": true}, DefaultQOS: "low"},
		},
		QOS:               map[string]schema.QOS{"low": {Preempts: none, OnPreempt: "requeue", GraceTime: "2m", MaxTime: "24h"}},
		FairShareHalfLife: "168h",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnExistingVolumeHasNoSettingsOfItsOwn(t *testing.T) {
	got := lab(t, `cluster: volumes: home: {existing: "old-home", mountPath: "/home/"}`).Volumes["home"]
	if want := (schema.Volume{Kind: "filestore", Existing: "old-home", MountPath: "/home"}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestAGroupsRulesAreCopiedWithTheirPlace(t *testing.T) {
	const shared = `package clusters
fleet: firewalls: unused: all: {from: ["0.0.0.0/0"], allow: ["all"]}
fleet: firewalls: office: web: {from: ["203.0.113.7"], allow: ["UDP:53-53", "tcp:080", "tcp:80"]}`
	repo := files{"clusters/fleet.cue": shared, labFile: minimal + "cluster: firewall: groups: {office: true, unused: false}"}
	config := valid(t, repo)
	want := schema.Firewall{
		Groups: map[string]bool{"office": true},
		Rules:  map[string]schema.FirewallRule{"office.web": {From: []string{"203.0.113.7/32"}, Allow: []string{"tcp:80", "udp:53"}, To: "login"}},
	}
	if diff := cmp.Diff(want, config.Fleet.Clusters[0].Firewall); diff != "" {
		t.Error(diff)
	}
	if at := config.Sources["lab"].Locate("firewall.rules.office.web.from"); at != (Position{"clusters/fleet.cue", 3}) {
		t.Errorf("the rule is placed at %v", at)
	}

	// A cluster must not be loaded with less of a rule than was written.
	repo["clusters/fleet.cue"] = strings.Replace(shared, `["203.0.113.7"]`, `"203.0.113.7"`, 1)
	if config := load(t, repo); len(config.Fleet.Clusters) > 0 {
		t.Errorf("loaded %+v", config.Fleet.Clusters[0].Firewall)
	}
}
