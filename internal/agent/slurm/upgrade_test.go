//go:build linux

package slurm

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

func TestAReleaseReadsOnlyTheLastFew(t *testing.T) {
	all := []string{"slurm-wlm 22.05.8", "23.02.7", "23.11.4", "24.05.0-0rc1", "24.11.5", "25.05.1", "slurm 25.11.4\n"}
	for i, oldest := range []int{0, 0, 0, 1, 1, 2, 3} {
		for j := range i {
			if newer, older := releaseOf(all[i]), releaseOf(all[j]); newer.reads(older) != (j >= oldest) {
				t.Errorf("%s reads %s: %v", newer, older, newer.reads(older))
			}
		}
	}
}

// A disk is a state disk that one head after another mounts.
type disk struct {
	*testing.T
	*Controller
}

var stateFiles = []string{controllerDir + "/job_state", accountingDir + "/mariadb/ibdata1"}

func newDisk(t *testing.T, roster ...wire.Member) *disk {
	d := &disk{t, controller(t, roster...)}
	d.Publish = func(string) {}
	d.write("old")
	return d
}

func (d *disk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *disk) write(text string) {
	for _, name := range stateFiles {
		d.must(host.Write(filepath.Join(d.Dir, name), []byte(text), 0o600))
	}
}

func (d *disk) holds(dir, want string) {
	d.Helper()
	for _, name := range stateFiles {
		if text, _ := os.ReadFile(filepath.Join(d.Dir, dir, name)); string(text) != want {
			d.Fatalf("%s holds %q, want %q", filepath.Join(dir, name), text, want)
		}
	}
}

// remount forgets all that was not saved.
func (d *disk) remount() {
	next, err := Open(d.Config)
	d.must(err)
	next.daemon.Root, next.orders, d.Controller = d.Dir, d.orders, next
}

func TestAnUpgradeCanBeUndoneUntilItHasServed(t *testing.T) {
	for fate, undone := range map[string]bool{"never started": true, "stopped": true, "lost while starting": false, "answered": false} {
		t.Run(fate, func(t *testing.T) {
			d := newDisk(t)
			d.must(d.adapt(t.Context(), 2411))
			d.remount()
			d.must(d.adapt(t.Context(), 2511))
			d.holds("backups/24.11", "old")
			if d.awaitUpgrade(t.Context(), head.Status{}) == nil {
				t.Error("the controller may start on a head that is not ready")
			}
			d.must(d.awaitUpgrade(t.Context(), head.Status{Ready: true}))
			d.write("converted")
			d.state.Good.ExtraConf = "NewKey=1"
			d.must(d.save())
			d.remount()
			d.must(d.adapt(t.Context(), 2511))
			d.holds("backups/24.11", "old")
			d.must(d.markStarted(fate != "never started"))
			if fate == "answered" {
				d.seen = &snapshot{}
			}
			if fate != "lost while starting" {
				d.must(d.followUpgrade(t.Context()))
			}

			d.remount()
			err := d.adapt(t.Context(), 2411)
			if undone {
				d.must(err)
				if d.holds("", "old"); d.state.Good.ExtraConf != "" || d.state.Release != 2411 {
					t.Errorf("the state is %+v", d.state)
				}
				return
			}
			if d.holds("", "converted"); !errors.Is(err, head.ErrRejected) || !strings.Contains(err.Error(), "image with 25.11 again") {
				t.Errorf("got %v", err)
			}
			d.must(d.adapt(t.Context(), 2511))
		})
	}
}

func TestTooLongAJumpTouchesNothing(t *testing.T) {
	d := newDisk(t)
	d.must(d.adapt(t.Context(), 2205))
	if err := d.adapt(t.Context(), 2511); !errors.Is(err, head.ErrRejected) || d.state.Release != 2205 {
		t.Errorf("got %v, and release %s", err, d.state.Release)
	}
	d.must(d.adapt(t.Context(), 2205))
	d.holds("", "old")
}

func TestOnlyAnotherClustersQueueIsSetAside(t *testing.T) {
	roster := func(ids string) (members []wire.Member) {
		for i, role := range []wire.Role{wire.RoleHead, wire.RoleLogin, wire.RoleWorker}[:len(ids)] {
			members = append(members, wire.Member{Name: string(role), Role: role, InstanceID: ids[i : i+1]})
		}
		return members
	}
	first, second := time.Unix(1, 0), time.Unix(2, 0)
	for name, test := range map[string]struct {
		founded time.Time
		ids     string
		aside   bool
	}{
		"every machine replaced":               {first, "456", false},
		"lost orders":                          {second, "1", false},
		"lost orders and head":                 {second, "42", false},
		"lost orders, and only a worker stays": {second, "453", false},
		"lost orders, and no roster yet":       {second, "", false},
		"an older muster":                      {time.Time{}, "456", false},
		"a new cluster":                        {second, "4", true},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t, roster("123")...)
			d.orders.Founded, d.state.Boots = first, map[string]boot{"worker": {InstanceID: "3"}}
			d.must(d.claim(t.Context()))
			d.remount()
			d.orders.Founded, d.orders.Roster = test.founded, roster(test.ids)
			if err := d.claim(t.Context()); (err != nil) != (test.ids == "") || (d.state.Good == nil) != test.aside {
				t.Fatalf("got %v, and layout %v", err, d.state.Good)
			}
			if !test.aside {
				d.holds("", "old")
				return
			}
			d.holds("", "")
			d.holds("earlier/1970-01-01T00.00.01", "old")
		})
	}
}
