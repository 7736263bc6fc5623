//go:build linux

package guest

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/muster-hpc/muster/internal/wire"
)

func TestGPUsWithoutADriverAreFoundOnTheBus(t *testing.T) {
	t.Setenv("PATH", "")
	type card struct{ vendor, class, device string }
	mi300x, h100 := card{"0x1002", "0x120000", "0x74a1"}, card{"0x10de", "0x030200", "0x2330"}
	builtIn, nvswitch := card{"0x1002", "0x030000", "0x164e"}, card{"0x10de", "0x068000", "0x22a3"}
	for model, cards := range map[string][]card{"mi300x": {builtIn, mi300x, mi300x}, "h100": {h100, nvswitch, h100}} {
		root := t.TempDir()
		write := func(name, text string) {
			name = filepath.Join(root, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text+"\n"), 0o644)); err != nil {
				t.Fatal(err)
			}
		}
		write("proc/meminfo", "MemTotal:       65799032 kB")
		for cpu, siblings := range map[string]string{"0": "0,2", "1": "1,3", "2": "0,2", "3": "1,3"} {
			write("sys/devices/system/cpu/cpu"+cpu+"/topology/thread_siblings_list", siblings)
		}
		for i, c := range cards {
			dir := "sys/bus/pci/devices/" + string(rune('a'+i))
			write(dir+"/vendor", c.vendor)
			write(dir+"/class", c.class)
			write(dir+"/device", c.device)
		}
		want := wire.Hardware{CPUs: 4, ThreadsPerCore: 2, MemoryMiB: 62 << 10, GPUs: 2, GPUType: model}
		if got, err := survey(t.Context(), root); err != nil || got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestModelsHaveSlurmsNames(t *testing.T) {
	for name, want := range map[string]string{"NVIDIA A100-SXM4-80GB": "a100", "NVIDIA H100 80GB HBM3": "h100", "NVIDIA GeForce RTX 4090": "rtx4090", "NVIDIA L40S": "l40s", "NVIDIA Graphics Device": ""} {
		if got := modelOf(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestTheHeadsAddressIsChosenOrAskedFor(t *testing.T) {
	all := []netip.Addr{netip.MustParseAddr("10.1.0.5"), netip.MustParseAddr("192.0.2.5")}
	for _, c := range []struct {
		routed               []netip.Addr
		given, network, want string
	}{
		{all[1:], "head", "", "192.0.2.5"}, {all[1:], "10.1.0.5", "", "10.1.0.5"}, {all[1:], "192.0.2.5", "10.0.0.0/8", "10.1.0.5"},
		{all[1:], "head", "172.16.0.0/12", ""}, {nil, "head", "", ""},
	} {
		if got, err := chooseAddress(all, c.routed, c.given, c.network); got != c.want || errors.Is(err, ErrRefused) != (c.want == "") {
			t.Errorf("%+v gave %q, %v", c, got, err)
		}
	}
}
