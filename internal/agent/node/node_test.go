//go:build linux

package node

import (
	"errors"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"

	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/wire"
)

func TestAccountsArePlannedAroundWhatMusterDidNotMake(t *testing.T) {
	const (
		passwd = "ubuntu:x:1000:1000\nada:x:2001:2001\nimposter:x:1500:1500\n"
		group  = "docker:x:2100:ada\nada:x:2001:\nml:x:3000:ada\n"
	)
	type users = map[string]wire.User
	ada := wire.User{UID: 2001, Groups: []string{"ml"}}
	for name, test := range map[string]struct {
		users              users
		commands, conflict string
	}{
		"no change":               {users: users{"ada": ada}},
		"a user leaves":           {commands: "gpasswd ml"},
		"a user joins":            {users: users{"ada": ada, "bob": {UID: 2002}}, commands: "groupadd bob, useradd bob"},
		"a user is renamed":       {users: users{"eve": ada}, commands: "userdel ada, groupadd eve, useradd eve, gpasswd ml"},
		"the name is taken":       {users: users{"ada": ada, "ubuntu": {UID: 1000}}, conflict: "user ubuntu (1000)"},
		"the UID is taken":        {users: users{"ada": ada, "bob": {UID: 1000}}, conflict: "user ubuntu (1000)"},
		"the GID is taken":        {users: users{"ada": ada, "bob": {UID: 2100}}, conflict: "group docker (2100)"},
		"a claim was never made":  {users: users{"ada": ada, "imposter": {UID: 2003}}, conflict: "user imposter (1500)"},
		"a conflict is contained": {users: users{"ada": ada, "ubuntu": {UID: 2005}, "bob": {UID: 2002}}, commands: "groupadd bob, useradd bob", conflict: "ubuntu"},
	} {
		l := ledger{Users: claim{"ada": {2001}, "imposter": {2003}}, Groups: claim{"ada": {2001}, "ml": {3000}}}
		commands, err := l.plan(&link.Assignment{Users: test.users, Groups: map[string]int{"ml": 3000}}, parseTable(passwd), parseTable(group))
		var got []string
		for _, command := range commands {
			got = append(got, command[0]+" "+command[len(command)-1])
		}
		if strings.Join(got, ", ") != test.commands || (err != nil) != (test.conflict != "") || !strings.Contains(summary(err), test.conflict) {
			t.Errorf("%s: got %q and %v", name, got, err)
		}
	}
}

func TestOnlyAnImagesDotFilesMayBeHidden(t *testing.T) {
	image := fstest.MapFS{"ubuntu/.bashrc": {}, "ubuntu/.ssh/authorized_keys": {}, "empty/dir": {Mode: os.ModeDir}}
	if found, err := firstData(image, true, false); found != "" || err != nil {
		t.Errorf("an image's /home has data: %q, %v", found, err)
	}
	if found, _ := firstData(image, true, true); found != "ubuntu/.ssh/authorized_keys" {
		t.Errorf("on a host, found %q", found)
	}
	if found, _ := firstData(image, false, false); found != "ubuntu/.bashrc" {
		t.Errorf("elsewhere, found %q", found)
	}
	image["ubuntu/work/.git/HEAD"] = &fstest.MapFile{}
	if found, _ := firstData(image, true, false); found != "ubuntu/work/.git/HEAD" {
		t.Errorf("found %q", found)
	}
}

func TestAnothersHomeIsNotTakenOver(t *testing.T) {
	home := t.TempDir()
	if err := makeHome(home, os.Getuid()+1); err == nil || !strings.Contains(err.Error(), "belongs to UID") {
		t.Errorf("got %v", err)
	}
	if err := makeHome(home, os.Getuid()); err != nil {
		t.Errorf("its owner changed: %v", err)
	}
}

func TestOneHarmfulProblemMakesAMachineUnfit(t *testing.T) {
	mild, grave := harmless{errors.New("mild")}, errors.New("grave")
	if !isHarmless(errors.Join(mild, errors.Join(mild, nil))) || isHarmless(errors.Join(mild, errors.Join(mild, grave))) {
		t.Error("problems are misjudged")
	}
}

func TestHungStepIsNeitherAwaitedNorRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mount task
		server, stale := make(chan error), errors.New("of the old subject")
		for range 2 {
			if err := mount.run(t.Context(), "old", "busy", func() error { return <-server }); err == nil || err.Error() != "busy" {
				t.Fatalf("got %v", err)
			}
		}
		server <- stale
		if err := mount.run(t.Context(), "new", "busy", func() error { return nil }); err != nil {
			t.Errorf("got %v", err)
		}
	})
}
