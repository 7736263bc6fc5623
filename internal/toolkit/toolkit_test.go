package toolkit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/isolate"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestMain(m *testing.M) {
	isolate.Serve(load.Task())
	os.Exit(m.Run())
}

const deployment = `terraform_backend_defaults:
  type: gcs
  configuration:
    bucket: acme-state
vars:
  deployment_name: atlas
  project_id: acme-ml
  region: us-central1
  zone: us-central1-b
  a4h_cluster_size: 16
  a4h_reservation_name: b200
`

func read(deployment string, blueprint ...string) *Import {
	o := Options{Deployment: File{"d.yaml", []byte(deployment)}}
	if len(blueprint) > 0 {
		o.Blueprint = &File{"b.yaml", []byte(blueprint[0])}
	}
	return Read(o)
}

func textOf(t *testing.T, im *Import) string {
	t.Helper()
	text, err := im.Text()
	if err != nil || plan.Denied(im.Findings) {
		t.Fatal(err, im.Findings)
	}
	return string(text)
}

// loaded returns the cluster as muster reads it beside a shared file, or its denials.
func loaded(t *testing.T, im *Import, shared string) (schema.Cluster, []plan.Finding) {
	t.Helper()
	for {
		config, err := load.Files(t.Context(), map[string][]byte{
			"clusters/fleet.cue": []byte("package clusters\n" + shared), "clusters/" + im.Name + "/cluster.cue": []byte(textOf(t, im)),
		})
		if err != nil {
			t.Fatal(err)
		} else if len(config.Fleet.Clusters) == 1 {
			return config.Fleet.Clusters[0], nil
		}
		if denials := slices.Concat(config.Findings, config.Sources[im.Name].Findings); !im.Yield(denials) {
			return schema.Cluster{}, denials
		}
	}
}

func clusterOf(t *testing.T, im *Import, shared string) schema.Cluster {
	t.Helper()
	c, denials := loaded(t, im, shared)
	if denials != nil {
		t.Fatalf("%v\n%s", denials, textOf(t, im))
	}
	return c
}

func contains(t *testing.T, value any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := fmt.Sprint(value); !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func edited(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(deployment) }

func TestAnUntidyFileImportsLikeACleanOne(t *testing.T) {
	spot := edited("a4h_reservation_name: b200", "a4h_enable_spot_vm: true")
	want := textOf(t, read(spot))
	contains(t, want, `"a4-highgpu-8g"`, `"spot"`, " 16\n")
	for name, pairs := range map[string][]string{
		"pasted":            {"\n    ", "\n", "\n  ", "  \n"},
		"half indented":     {"  project_id", "project_id"},
		"tabs":              {"\n    ", "\n\t\t", "\n  ", "\n\t"},
		"web spaces":        {" ", "\u00a0"},
		"CRLF and a BOM":    {"\n", "\r\n", "terraform", "\ufeffterraform"},
		"quoted":            {"16", `"16"`, "true", `'true'`, "atlas", `"atlas "`},
		"yes":               {"true", "yes"},
		"True":              {"true", "True"},
		"blank reservation": {"  zone", "  a4h_reservation_name: # supply a name\n  a4h_dws_flex_enabled: No\n  zone"},
		"fenced":            {"terraform", "```yaml\nterraform", "true\n", "true\n```\n"},
		"documents":         {"terraform", "---\nterraform", "true\n", "true\n---\n"},
		"merged":            {"  region: us-central1\n", "  <<: {region: us-central1, zone: elsewhere}\n"},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, textOf(t, read(strings.NewReplacer(pairs...).Replace(spot)))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestEveryMistakeIsNamedWithItsLine(t *testing.T) {
	for text, want := range map[string][]string{
		edited("atlas", "", "acme-ml", "PROJECT_ID", "16", "NUMBER_OF_VMS", "b200", "# supply a name", "us-central1\n", "<region>\n"): {
			"6 deployment_name is blank", "7 project_id is the placeholder PROJECT_ID", "8 region is the placeholder",
			"10 a4h_cluster_size is the placeholder", "11 a4h_reservation_name is blank",
		},
		deployment + "  a4h_enable_spot_vm: yes\n":                                   {"12 a4h_enable_spot_vm and a4h_reservation_name (line 11) ask for two capacity models"},
		deployment + "  a4h_dws_flex_enabled: maybe\n":                               {`12 a4h_dws_flex_enabled is "maybe"`},
		deployment + "  a3u_cluster_size: 2\n":                                       {"12 a3u_cluster_size is for a3-ultragpu-8g"},
		deployment + "  zone: us-central1-a\n":                                       {"12 zone is set on line 9 too"},
		deployment + "zone: us-central1-a\n":                                         {"12 zone is set on line 9 too"},
		deployment + "---\nvars: {}\n":                                               {"13 a second YAML document"},
		edited("a4h", "a9"):                                                          {"10 a9_cluster_size is of an unknown family", "11 a9_reservation_name is of an unknown"},
		edited("  a4h_cluster_size: 16\n  a4h_reservation_name: b200\n", ""):         {"1 the family is unknown"},
		edited("  a4h_cluster_size: 16\n", ""):                                       {"6 a4h_cluster_size is not set"},
		edited("  a4h_reservation_name: b200\n", ""):                                 {"6 a4-highgpu-8g cannot be had as on-demand"},
		edited("a4h_reservation_name: b200", "a4x_enable_spot_vm: on", "a4h", "a4x"): {"11 a4x-highgpu-4g cannot be had as spot"},
		edited("  deployment_name: atlas\n", ""):                                     {"1 deployment_name is not set"},
		edited("16", "-1"):                                                           {`10 a4h_cluster_size is "-1"`},
		edited("16", "016"):                                                          {`10 a4h_cluster_size is "016"`},
		edited("16", "[16]"):                                                         {"10 a4h_cluster_size is a list"},
		edited("us-central1\n", "us-east4\n"):                                        {"8 region is us-east4"},
		edited("atlas", "../atlas"):                                                  {`6 deployment_name: "../atlas" cannot name a cluster`},
		edited("atlas", "$(vars.deployment_name)"):                                   {"6 deployment_name expands without end"},
		edited("atlas", "$(vars.api_token)") + "  api_token: hunter22\n":             {"6 deployment_name comes from a secret"},
		deployment + "  tcpx_kernel_password: *hunter22\n":                           {"1 this is not YAML: unknown anchor referenced"},
		"# nothing\n":        {"1 the file is empty"},
		"package clusters\n": {"1 this is not one of Toolkit's files"},
	} {
		var got []string
		for _, f := range read(text).Findings {
			if f.Severity == plan.Deny {
				got = append(got, fmt.Sprint(f.Line, " ", f.Message))
			}
		}
		if !cmp.Equal(want, got, cmp.Comparer(func(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) })) {
			t.Errorf("%s\ngot  %q\nwant %q", text, got, want)
		}
	}
}

func TestARefusedNameCollidesWithNothing(t *testing.T) {
	if findings := read(edited("atlas", "Atlas One")).Findings; len(findings) != 1 || findings[0].Severity != plan.Deny {
		t.Errorf("got %v, want the name's denial alone", findings)
	}
}

func TestTheLoadersDenialsPointAtTheDeployment(t *testing.T) {
	im := read(edited("b200", "Not A Name"))
	_, denials := loaded(t, im, "")
	if f := im.Trace(denials[0]); f.File != "d.yaml" || f.Line != 11 {
		t.Errorf("the finding is %+v, want one at d.yaml:11", f)
	}
}

func TestSharedFilesOverruleAllButTheMachines(t *testing.T) {
	im := read(deployment)
	c := clusterOf(t, im, `cluster: {
		users: ada: uid: 2001
		gcp: project: *"other" | string
		pools: [_]: bootDisk: sizeGiB: 500
		volumes: home: {kind: "nfs", source: "10.1.0.2:/home", mountPath: "/home"}
	}`)
	if c.GCP.OSLogin || c.GCP.Project != "acme-ml" || c.Pools["a4high"].BootDisk.SizeGiB != 500 || c.Volumes["home"].Kind != "nfs" {
		t.Errorf("the cluster is %+v", c)
	}
	contains(t, im.NotCarried, "gcp.osLogin", "volumes.home", "pools.a4high.bootDisk.sizeGiB")
	if len(im.Notes) != 1 || im.Notes[0] != noteUIDs {
		t.Errorf("the notes are %q, want only that on UIDs", im.Notes)
	}
	_, denials := loaded(t, read(deployment), `cluster: gcp: project: "other"`)
	contains(t, denials, "gcp.project")
}

func TestGooglesOwnFiles(t *testing.T) {
	blank := regexp.MustCompile(`(?m)^ +(\w+): +#`)
	for _, name := range []string{"a4xmax-bm", "a4xhigh", "a4high", "a3ultra", "a3mega", "a3high"} {
		t.Run(name, func(t *testing.T) {
			stem := "../../../shared/samples/cluster-toolkit/" + name + "-slurm-"
			published, err := os.ReadFile(stem + "deployment.yaml")
			if errors.Is(err, fs.ErrNotExist) {
				t.Skip("the samples are absent")
			}
			blueprint, blueprintErr := os.ReadFile(stem + "blueprint.yaml")
			if err := errors.Join(err, blueprintErr); err != nil {
				t.Fatal(err)
			}
			findings := read(string(published)).Findings
			filled := blank.ReplaceAllStringFunc(string(published), func(line string) string {
				key, value := blank.FindStringSubmatch(line)[1], "atlas"
				contains(t, findings, " "+key+" is blank")
				switch {
				case key == "region":
					value = "us-central1"
				case key == "zone":
					value = "us-central1-b"
				case strings.HasSuffix(key, "_size"):
					value = "18"
				case strings.Contains(key, "tcpx") || strings.Contains(key, "keyserver"):
					value = "hunter22"
				}
				return strings.TrimSuffix(line, "#") + value + " #"
			})
			alone, whole := read(filled), read(filled, string(blueprint))
			assumed, stated := clusterOf(t, alone, ""), clusterOf(t, whole, "")
			delete(stated.Pools, "debug")
			delete(stated.Partitions, "debug")
			// What is assumed without a blueprint is what Google's says.
			if diff := cmp.Diff([]any{stated.GCP, stated.Pools, stated.Partitions, stated.Volumes}, []any{assumed.GCP, assumed.Pools, assumed.Partitions, assumed.Volumes}); diff != "" {
				t.Error(diff)
			}
			if stated.LifecycleScript+stated.Slurm.Prolog+stated.Slurm.Epilog != "" || len(stated.Recipes) > 0 {
				t.Errorf("one of Google's own steps was carried over:\n%s", textOf(t, whole))
			}
			if all := fmt.Sprint(textOf(t, whole), whole.Findings, whole.Notes, whole.NotCarried); strings.Contains(all, "hunter22") {
				t.Errorf("a secret is shown:\n%s", all)
			}
		})
	}
}

func TestAMisspeltCapacityVariableIsNotTakenForOnDemand(t *testing.T) {
	for line, want := range map[string]string{
		"a3mega_reservaton_name: r1": "did you mean a3mega_reservation_name?",
		"a3mega_enable_spot: true":   "did you mean a3mega_enable_spot_vm?",
		"reservation: r1":            "pool a3mega is on demand",
	} {
		contains(t, read(edited("a4h_reservation_name: b200", line, "a4h", "a3mega")).Findings, want)
	}
}

func TestAnEmptyReservationIsBlamedOnce(t *testing.T) {
	if found := read(edited("b200", `""`)).Findings; !plan.Denied(found) || strings.Contains(fmt.Sprint(found), "is blank") {
		t.Errorf("the findings are %+v, want the denial and no word of a blank", found)
	}
}

func TestWholeNodeJobsAreCarriedOver(t *testing.T) {
	if p := clusterOf(t, read(deployment), "").Partitions["a4high"]; !p.Exclusive {
		t.Errorf("the partition is %+v", p)
	}
}
