//go:build linux

package node

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/wire"
)

func TestAClientIsInstalledOnlyWhereGoogleHasOne(t *testing.T) {
	const (
		noble    = "ID=ubuntu\nVERSION_ID=\"24.04\"\nVERSION_CODENAME=noble\n"
		bookworm = "ID=debian\nVERSION_ID=\"12\"\nVERSION_CODENAME=bookworm\n"
		rocky    = "ID=\"rocky\"\nVERSION_ID=\"9.4\"\n"
	)
	for _, test := range []struct {
		kind          wire.MountType
		release, want string
	}{
		{wire.MountLustre, noble, "lustre-client-ubuntu-noble main lustre-client-modules-6.8.0-1-gcp lustre-client-utils"},
		{wire.MountLustre, bookworm, "only on Ubuntu 22.04 and 24.04"},
		{wire.MountBucket, bookworm, "gcsfuse-bookworm main gcsfuse"},
		{wire.MountBucket, rocky, "use an image that has it"},
	} {
		c, err := clientFor(test.kind, test.release, "6.8.0-1-gcp")
		got := strings.Join(append([]string{c.repository}, slices.Sorted(maps.Values(c.packageOf))...), " ")
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s on %q: got %q, want %q", test.kind, test.release, got, test.want)
		}
	}
}

func TestASourceIsNeverAnOption(t *testing.T) {
	for kind := range mountTypes {
		for _, source := range []string{"-o", "--bind:/etc", "a,suid:/x", "../sda", "10.0.0.2:/a b", "10.0.0.2@tcp:/fs\n", "/etc"} {
			if args, err := prepare(t.Context(), wire.Mount{Type: kind, Source: source}, nil); err == nil {
				t.Errorf("type %q would run mount %q", kind, args)
			}
		}
	}
}
