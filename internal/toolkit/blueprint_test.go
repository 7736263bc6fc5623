package toolkit

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

//go:embed testdata/blueprint.yaml
var blueprint string

func TestABlueprintIsCarriedOverOrListed(t *testing.T) {
	im := read(deployment+"  hf_token: hunter23\n  colour: blue\n", blueprint)
	c := clusterOf(t, im, "")
	train, burst := c.Pools["train"], c.Pools["burst"]
	for _, pair := range [][2]any{
		{"acme-host shared gpus true", fmt.Sprint(c.GCP.HostProject, " ", c.GCP.Network, " ", c.GCP.Subnet, " ", c.GCP.OSLogin)},
		{[]any{16, 18, "acme-gpus", "b200", "vision"}, []any{train.Size, train.MaxSize, train.Capacity.Project, train.Capacity.Reservation, train.Labels["team"]}},
		{[]any{0, 10, "flex-start"}, []any{burst.Size, burst.MaxSize, burst.Capacity.Model}},
		{[]string{"burst", "train"}, c.Partitions["all_gpus"].Pools},
		{[]any{"ZONAL", int64(10240)}, []any{c.Volumes["home"].Tier, c.Volumes["home"].SizeGiB}},
		{[]any{"10.9.0.2:/archive", true}, []any{c.Volumes["archive"].Source, c.Volumes["archive"].ReadOnly}},
		{[]any{"acme-corpus", false}, []any{c.Volumes["corpus"].Existing, c.Volumes["corpus"].ReadOnly}},
		{[]string{"train"}, c.Volumes["scratch"].Pools},
		{map[string]string{"step-01-tools": "apt-get install -y htop"}, c.Recipes["default"].Scripts},
		{[]string{"n2-standard-16", "rm -rf /scratch/job"}, []string{c.Head.MachineType, c.Slurm.Epilog}},
	} {
		if diff := cmp.Diff(pair[0], pair[1]); diff != "" {
			t.Error(diff)
		}
	}
	contains(t, textOf(t, im), `"36h"`, `"2h"`, "priority: 5")
	contains(t, im.NotCarried, "b.yaml 30 module dashboard", "d.yaml 13 colour", "hf_token", "install_slurm.sh", "enable_shielded_vm", "AllowGroups",
		"by-variable.sh", "outright.sh", "terraform.sh", "elsewhere.sh", "playbook.yml")
	if all := fmt.Sprint(textOf(t, im), im.Findings, im.Notes, im.NotCarried); strings.Contains(all, "hunter2") {
		t.Errorf("a secret is shown:\n%s", all)
	}

	for env, want := range map[string]string{
		"MUSTER_POOL=train": "\"\"\" \\(team) vision $(not run) $HOME\nEND\ntwo words\nsecond\n",
		"MUSTER_POOL=burst": "",
		"MUSTER_ROLE=login": "login\n",
	} {
		cmd := exec.CommandContext(t.Context(), "bash", "-c", c.LifecycleScript)
		cmd.Env = []string{env, "PATH=" + os.Getenv("PATH"), "TMPDIR=" + t.TempDir()}
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != want {
			t.Errorf("with %s the script gave %q and %v, want %q", env, out, err, want)
		}
	}
}

func TestABlueprintsMistakesAreNamed(t *testing.T) {
	for want, pairs := range map[string][]string{
		"main uses trian_nodeset":     {"[train_nodeset,", "[trian_nodeset,"},
		"two modules have the id":     {"id: corpus", "id: archive"},
		"write one of Slurm's times":  {"1-12:00:00", "forever"},
		"a3u_cluster_size is not set": {"$(vars.a4h_cluster_size)", "$(vars.a3u_cluster_size)"},
		"only Terraform can work out": {"$(vars.a4h_cluster_size)", "$(vars.a4h_cluster_size * 2)"},
		"is in another zone":          {"enable_shielded_vm: true", "zone: us-central1-c"},
		"this is not a blueprint":     {"deployment_groups", "groups"},
		"is indented with a tab":      {"\n  ", "\n\t"},
		"has a non-breaking space":    {"blueprint_name: ", "blueprint_name:\u00a0"},
		"only Slurm clusters":         {"v6-nodeset", "v5-node-group"},
	} {
		contains(t, read(deployment, strings.NewReplacer(pairs...).Replace(blueprint)).Findings, want)
	}
}

func TestA3HighsCredentialsBecomeReferences(t *testing.T) {
	im := read(edited("a4h_cluster", "a3_static_cluster", "a4h", "a3") + "  tcpx_kernel_login: hunter22\n  tcpx_kernel_password: hunter22\n")
	before, references, _ := strings.Cut(textOf(t, im), "// recipes:")
	if all := fmt.Sprint(before, references, im.Findings, im.NotCarried); strings.Contains(all, "hunter22") {
		t.Errorf("a secret is shown:\n%s", all)
	}
	c := clusterOf(t, im, "cluster: {recipes:"+strings.ReplaceAll(references, "//", ""))
	contains(t, c.Recipes["default"].Secrets, "TCPX_KERNEL_PASSWORD:projects/acme-ml/secrets/tcpx-kernel-password")
}
