package providertest

import (
	"errors"
	"slices"

	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema/plan"
)

func (s suite) owned() []plan.Resource { return s.observe(s.cluster).Owned[s.cluster.Name] }

// replaceMachines restarts and replaces each machine, and then repeats the old
// machine's changes, which must leave the new one alone.
func (s suite) replaceMachines() {
	for i, desired := range s.wanted(s.observe(s.cluster)) {
		if desired.Kind != plan.Machine {
			continue
		}
		old := byRef(s.owned())[desired.Ref]
		if old.Created.IsZero() {
			s.t.Errorf("machine %s does not say when it was made", old.Name)
		}
		restart := plan.Change{Action: plan.Update, Actual: &old, Token: "once"}
		s.finish(restart, true)
		s.finish(restart, true)
		replace := plan.Change{Action: plan.Replace, Desired: &desired, Actual: &old}
		s.finish(replace, true)
		if _, exists := byRef(s.owned())[desired.Ref]; exists {
			s.t.Fatalf("machine %s outlived the first half of its replacement", old.Name)
		}
		s.finish(replace, true)
		s.create(i)
		s.finish(replace, true)
		if restart.Token = "late"; s.try(restart) == nil {
			s.t.Errorf("a restart of the old %s was taken for one of the new", old.Name)
		}
		if now := byRef(s.owned())[desired.Ref]; now.ID == "" || now.ID == old.ID || now.Busy != "" || now.External != old.External {
			s.t.Errorf("machine %s was %+v, and its replacement is %+v", old.Name, old, now)
		}
	}
}

// removeAll deletes everything twice, last made first.
func (s suite) removeAll() {
	mailbox, err := s.provider.Mailbox(s.t.Context(), s.cluster)
	if err == nil {
		_, err = mailbox.Put(s.t.Context(), "left/behind", []byte("text"), objects.Version(0))
	}
	if err != nil {
		s.t.Fatal(err)
	}
	for _, desired := range slices.Backward(s.wanted(s.observe(s.cluster))) {
		actual := byRef(s.owned())[desired.Ref]
		if actual.Kind == plan.Volume {
			actual = s.unprotect(desired, actual)
		}
		for range 2 {
			s.finish(plan.Change{Action: plan.Delete, Actual: &actual}, true)
		}
		if _, exists := byRef(s.owned())[desired.Ref]; exists {
			s.t.Fatalf("%s %s outlived its deletion", actual.Kind, actual.Name)
		}
	}
	if left := s.owned(); len(left) > 0 {
		s.t.Errorf("these are left: %v", left)
	}
}

// unprotect returns a volume that can be deleted, having shown that it could
// not be before, even by a plan made while its protection was off.
func (s suite) unprotect(desired, actual plan.Resource) plan.Resource {
	const field = "deletionProtection"
	if actual.Fields[field] == "false" {
		return actual
	}
	refused := func(volume plan.Resource) {
		if err := s.try(plan.Change{Action: plan.Delete, Actual: &volume}); !errors.Is(err, providers.ErrRefused) {
			s.t.Fatalf("deleting protected volume %s gave %v", volume.Name, err)
		}
	}
	refused(actual)
	s.finish(plan.Change{Action: plan.Update, Actual: &actual}, true)
	open := byRef(s.owned())[desired.Ref]
	s.finish(plan.Change{Action: plan.Update, Desired: &desired, Actual: &open, Fields: []plan.Field{{Name: field}}}, true)
	refused(open)
	s.finish(plan.Change{Action: plan.Update, Actual: &actual}, true)
	return byRef(s.owned())[desired.Ref]
}
