//go:build linux

package accounting

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

func TestOSLoginUsersOutlastItsSilence(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	wish := Wish{Dir: dir, Accounting: &wire.Accounting{Accounts: map[string]wire.Account{"lab": {Users: []string{"new_example_com", "nobody_yet"}}}}}
	for _, getent := range []string{`case $3 in
		"") cat /etc/passwd; echo 'ada_example_com:*:3000000001:3000000001::/home/ada_example_com:/bin/bash';;
		new_example_com) echo 'new_example_com:*:3002:3002::/home/new_example_com:/bin/bash';;
		*) exit 2;; esac`,
		`[ -z "$3" ] || exit 2`,
	} {
		if err := host.Write(filepath.Join(dir, "getent"), []byte("#!/bin/sh\n"+getent), 0o700); err != nil {
			t.Fatal(err)
		}
		got, err := directoryUsers(t.Context(), wish)
		if diff := cmp.Diff(map[string]int{"ada_example_com": 3000000001, "new_example_com": 3002}, got); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	}
}
