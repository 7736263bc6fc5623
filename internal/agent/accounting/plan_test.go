//go:build linux

package accounting

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/wire"
)

// booksOf reads associations and qualities of service as sacctmgr prints them.
func booksOf(associations, qualities []string) *books {
	b := &books{
		hasCluster: true, countsGPUs: true, accounts: map[string]association{}, members: map[member]association{},
		occupied: map[string]bool{}, defaults: map[string]string{"ada": "default"}, qos: map[string]quality{},
	}
	for _, row := range append(associations, "default|||root|1|||normal|normal", "default|ada|||1|||normal|normal") {
		b.addAssociation(strings.Split(row, "|"))
	}
	for _, row := range qualities {
		b.addQuality(strings.Split(row, "|"))
	}
	return b
}

func commands(t *testing.T, ordered wire.Accounting, have *books, ours ledger, jobs queue) (lines []string) {
	t.Helper()
	want, err := makeGoal(&ordered, map[string]int{"ada": 2001}, ours)
	if err != nil {
		t.Fatal(err)
	}
	p := makePlan("lab", want, have, ours, jobs)
	for _, args := range slices.Concat(p.changes, p.removals) {
		lines = append(lines, strings.Join(args, " "))
	}
	return lines
}

func TestNothingIsRemovedUntilSeenClosedAndWithoutJobs(t *testing.T) {
	account := "old|||root|1|||normal|normal"
	open := booksOf([]string{account, "old|ada|||1|||normal|normal"}, []string{"gone|0|00:00:00|||||requeue||"})
	closed := booksOf([]string{account, "old|ada|||1||0|normal|normal"}, []string{"gone|0|00:00:00|||||requeue|0|"})
	ours := ledger{"account old": false, "user ada old": false, "qos gone": false}
	for name, test := range map[string]struct {
		have *books
		ours ledger
		jobs queue
		want []string
	}{
		"open": {open, ours, queue{}, []string{
			"modify qos where name=gone set grpsubmitjobs=0", "modify user where name=ada account=old cluster=lab set grpsubmitjobs=0",
		}},
		"closed":                {closed, ours, queue{}, []string{"delete qos where name=gone", "delete user where name=ada account=old cluster=lab"}},
		"with a job":            {closed, ours, queue{{"ada", "gone", "old"}: true}, nil},
		"with an uncharged job": {closed, ours, queue{{"ada", "", ""}: true}, []string{"delete qos where name=gone"}},
		"with unknown jobs":     {closed, ours, nil, nil},
		"added by hand":         {open, nil, queue{}, nil},
		"without its users":     {booksOf([]string{account}, nil), ours, queue{}, []string{"delete account where name=old cluster=lab"}},
		"with a guest":          {booksOf([]string{account, "old|eve|p||1|||normal|normal"}, nil), ours, queue{}, nil},
	} {
		if diff := cmp.Diff(test.want, commands(t, wire.Accounting{}, test.have, test.ours, test.jobs)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestOnlyWhatMusterClosedIsReopened(t *testing.T) {
	ordered := wire.Accounting{QOS: map[string]wire.QOS{"q": {OnPreempt: "cancel", GraceSeconds: 90, MaxMinutes: 25 * 60, MaxGPUs: 8}}}
	have := booksOf(nil, []string{"q|0|00:01:30|1-01:00:00|cpu=9,gres/gpu=8|||cancel|0|"})
	for closedByMuster, want := range map[bool][]string{true: {"modify qos where name=q set grpsubmitjobs=-1"}, false: nil} {
		if diff := cmp.Diff(want, commands(t, ordered, have, ledger{"qos q": closedByMuster}, queue{})); diff != "" {
			t.Error(diff)
		}
	}
}

func TestAnAccountKeepsAQualityThatItsJobsUse(t *testing.T) {
	ordered := wire.Accounting{Accounts: map[string]wire.Account{"a": {FairShare: 1}}}
	have := booksOf([]string{"a|||root|1|||q|q"}, nil)
	for want, jobs := range map[string]queue{"normal,q": {{"ada", "q", "a"}: true}, "normal": {{"ada", "q", "b"}: true}} {
		want := []string{"modify account where name=a cluster=lab set qos=" + want + " defaultqos=normal"}
		if diff := cmp.Diff(want, commands(t, ordered, have, nil, jobs)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestBadOrdersReachNoCommand(t *testing.T) {
	for words, accounts := range map[string]map[string]wire.Account{
		`"a,root" cannot`:   {"a,root": {}},
		`"x set y" cannot`:  {"a": {QOS: []string{"x set y"}}},
		`"a" is not below`:  {"a": {Parent: "b"}, "b": {Parent: "a"}},
		`"nope" is missing`: {"a": {Parent: "nope"}},
	} {
		if _, err := makeGoal(&wire.Accounting{Accounts: accounts}, nil, nil); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%v gave %v", accounts, err)
		}
	}
}
