package gcp

import (
	"errors"
	"fmt"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestOnlyAnAccountOfTheListedProjectCanBeMissing(t *testing.T) {
	w, c := newWorld(t), recipeLab("lab", "us-central1-a", debianBase)
	w.ok(w.control.AddAccount(t.Context(), control.Account{Project: "acme-ml", ID: "present"}))
	inventory := w.observe(c)
	for email, missing := range map[string]bool{
		"missing@acme-ml.iam.gserviceaccount.com":   true,
		"present@acme-ml.iam.gserviceaccount.com":   false,
		"missing@elsewhere.iam.gserviceaccount.com": false,
		"123-compute@developer.gserviceaccount.com": false,
	} {
		build := c.Builds[builtImage]
		build.ServiceAccount, c.GCP.NodeServiceAccount = email, email
		c.Builds[builtImage] = build
		var paths []string
		for _, r := range w.Expand(c, inventory) {
			if r.Absent {
				paths = append(paths, r.Path)
			}
		}
		want := "[]"
		if missing {
			want = "[gcp.nodeServiceAccount pools.gpu.image login pools.gpu]"
		}
		if fmt.Sprint(paths) != want {
			t.Errorf("with %s, %v are absent, want %s", email, paths, want)
		}
		if named(w.Expand(c, providers.Inventory{}), plan.Machine, c.LoginName()).Absent {
			t.Errorf("%s is missing from a project that was not read", email)
		}
	}
}

func TestAnAccountDeletedUnderItsMachinesOnlyKeepsThemFromBeingGivenUp(t *testing.T) {
	w, c := newWorld(t), smallCluster("acme-ml", "us-central1-a")
	account := control.Account{Project: "acme-ml", ID: "cluster-nodes"}
	w.ok(w.control.AddAccount(t.Context(), account))
	c.GCP.NodeServiceAccount = account.Email()
	w.converge(c)
	_, err := w.iam.Projects.ServiceAccounts.Delete("projects/acme-ml/serviceAccounts/" + account.Email()).Do()
	w.ok(err)
	w.says(w.desired(c, plan.Account, account.ID).Name, "")
	w.says(w.desired(c, plan.Machine, c.LoginName()).Aliases["absent"], account.Email()+" does not exist")
}

func TestARequestForMachinesWithNoSuchAccountIsRefused(t *testing.T) {
	w := newWorld(t)
	c := w.flexLab()
	c.GCP.NodeServiceAccount = "missing@elsewhere.iam.gserviceaccount.com"
	var err error
	// The template, the group and the request come before its answer.
	for i := 0; i < 4 && err == nil; i++ {
		err = w.ask(c, 1, 2, 3)
	}
	if w.says(fmt.Sprint(err), "the Flex-start request failed: The resource 'missing@"); !errors.Is(err, providers.ErrRefused) {
		t.Errorf("%v is no refusal", err)
	}
}
