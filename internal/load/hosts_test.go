package load

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/capabilities"
	"github.com/muster-hpc/muster/schema"
)

func capabilityMatrix() string {
	all := []capabilities.Declaration{capabilities.GCP(), capabilities.Hosts()}
	text, rule := "\n| Can |", "\n| --- |"
	var rows []capabilities.Capability
	for _, declared := range all {
		text, rule = text+" `"+declared.Provider+"` |", rule+" --- |"
		for _, c := range declared.Has {
			if !slices.Contains(rows, c) {
				rows = append(rows, c)
			}
		}
	}
	text += " Fields that ask for it |" + rule + " --- |\n"
	for _, c := range rows {
		text += "| " + string(c) + " |"
		for _, declared := range all {
			text += map[bool]string{true: " yes |", false: " no |"}[declared.Can(c)]
		}
		text += " `" + strings.Join(slices.Concat(needs[c], byValue[c]), "`, `") + "` |\n"
	}
	return text
}

// byValue has the fields that ask for a capability with some values only.
var byValue = map[capabilities.Capability][]string{
	capabilities.RunSlurm: {"scheduler"}, capabilities.RunKubernetes: {"scheduler"}, capabilities.SecretManager: {"kubernetes.kubeconfig"},
	capabilities.CloudVolumes: {"volumes.*.kind"}, capabilities.NetworkMounts: {"volumes.*.source"}, capabilities.ExistingHosts: {"nodes.*.lost"},
}

// loadLab returns a cluster and its findings, a line each.
func loadLab(t *testing.T, text string, more files) (c schema.Cluster, findings string) {
	t.Helper()
	repo := files{"clusters/fleet.cue": "package clusters\nfleet: name: \"test\"\n", "clusters/lab/cluster.cue": "package clusters\ncluster: {\n" + text + "\n}\n"}
	for name, text := range more {
		repo[name] = "package clusters\n" + text
	}
	config, err := Files(t.Context(), repo.bytes())
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range append(config.Findings, config.Sources["lab"].Findings...) {
		findings += fmt.Sprintf("%s:%d: %s\n", f.File, f.Line, f.Message)
	}
	if len(config.Fleet.Clusters) > 0 {
		c = config.Fleet.Clusters[0]
	}
	return c, findings
}

func TestHostsAreNamedForTheirAddresses(t *testing.T) {
	c, findings := loadLab(t, `hosts: head: "GPU-09.example.com"
		pools: gpu: hosts: ["GPU-[09-11].example.com", "10.0.0.7"]
		nodes: "gpu-10": removed: true`, files{"clusters/shared.cue": `cluster: gcp?: project: "acme-ml"`})
	want := []schema.Host{{Name: "gpu-09", Address: "GPU-09.example.com"}, {Name: "gpu-11", Address: "GPU-11.example.com"}, {Name: "host-10-0-0-7", Address: "10.0.0.7"}}
	if diff := cmp.Diff(want, c.Pools["gpu"].Hosts); diff != "" || findings != "" || c.GCP != nil || c.LoginName() != "gpu-09" || c.Pools["gpu"].Size != 3 {
		t.Errorf("%s%s%+v", findings, diff, c)
	}
}

func TestMistakesOfHostsAndKubernetes(t *testing.T) {
	const (
		head  = "hosts: head: \"h\"\n"
		rack  = "hosts: head: \"h\", pools: a: hosts: [\"n1\"]\n"
		cloud = "gcp: {project: \"acme-ml\", zone: \"us-central1-a\"}, pools: a: {machineType: \"g2-standard-4\", size: 1}"
		kube  = cloud + ", scheduler: \"kubernetes\", kubernetes: kubeconfig: \"/k\"\n"
	)
	// Each mistake is on the second line.
	for text, want := range map[string]string{
		head + `pools: a: hosts: ["n[1-3]", "n2"]`:                                                        "n2 is listed twice",
		rack + `pools: b: hosts: ["N1"]`:                                                                  "N1 is listed twice",
		head + `pools: a: hosts: ["n.one.example", "n.two.example"]`:                                      "would both be named n",
		head + `pools: a: hosts: ["n[3-1]"]`:                                                              "runs backwards",
		head + `pools: a: hosts: ["10.0.0.[255-256]"]`:                                                    "is not an IPv4 address",
		head + `pools: a: hosts: ["-oProxyCommand=id"]`:                                                   "with no user and no port",
		head + `pools: a: hosts: ["root@n1"]`:                                                             "with no user and no port",
		rack + `nodes: n1: removed: true, pools: b: hosts: ["n1"]`:                                        "and marked as removed",
		rack + `pools: a: maxSize: 4`:                                                                     "the hosts provider cannot grow a pool on demand",
		rack + `pools: a: image: "acme-ml/new"`:                                                           "the hosts provider cannot choose or build images",
		rack + `volumes: home: {kind: "filestore", tier: "BASIC_HDD", sizeGiB: 1024, mountPath: "/home"}`: "the hosts provider cannot provide volumes",
		rack + `scheduler: "kubernetes", kubernetes: kubeconfig: "projects/p/secrets/k"`:                  "the hosts provider cannot read Secret Manager",
		rack + `nodes: n1: lost: true`:                                                                    "is still part of the cluster",
		rack + `gcp: {project: "acme-ml", zone: "us-central1-a"}`:                                         "can be in only one place",
		cloud + "\n" + `pools: a: setup: "true"`:                                                          "the gcp provider cannot roll a setup script",
		cloud + "\n" + `pools: a: taints: gpu: {}`:                                                        "is for Kubernetes, and this cluster runs Slurm",
		cloud + "\n" + `pools: a: labels: "example.com/a": "b"`:                                           "cannot be a name here",
		cloud + "\n" + `pools: a: adopt: "lab-a-002": {}`:                                                 "gives its own machines",
		cloud + "\n" + `scheduler: "kubernetes"`:                                                          "needs a control plane to join",
		cloud + "\n" + `scheduler: "kubernetes", kubernetes: kubeconfig: "token: hunter2"`:                "never the kubeconfig itself",
		kube + `partitions: p: pools: ["a"]`:                                                              "is for Slurm, and this cluster runs Kubernetes",
		kube + `pools: a: taints: gpu: effect: "NoExecute"`:                                               "NoSchedule",
		kube + `pools: a: labels: "muster/pool": "b"`:                                                     "muster and Kubernetes set the keys",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			_, findings := loadLab(t, text, nil)
			if !strings.HasPrefix(findings, "clusters/lab/cluster.cue:4: ") || !strings.Contains(findings, want) || strings.Count(findings, "\n") != 1 || strings.Contains(findings, "hunter2") {
				t.Errorf("the findings of\n%s\nare:\n%s", text, findings)
			}
		})
	}
}

func TestAPoolOfHostsAsksForAHeadAndNotForACloud(t *testing.T) {
	if _, findings := loadLab(t, `pools: a: hosts: ["n1"]`, nil); !strings.Contains(findings, `hosts: head: "gpu-01"`) || strings.Count(findings, "\n") != 1 {
		t.Errorf("the findings are:\n%s", findings)
	}
}

func TestAHostIsInOneClusterOnly(t *testing.T) {
	_, findings := loadLab(t, `hosts: head: "a", pools: p: hosts: ["n[1-4]"]`, files{"clusters/other/cluster.cue": `cluster: {hosts: head: "b", pools: p: hosts: ["n4"]}`})
	if !strings.Contains(findings, "n4 is listed in cluster other too (clusters/other/cluster.cue:2)") {
		t.Errorf("the findings are:\n%s", findings)
	}
}

func TestTheGuidesClustersLoad(t *testing.T) {
	for _, name := range []string{"hosts.md", "kubernetes.md"} {
		page, err := os.ReadFile("../../docs/" + name)
		if err != nil {
			t.Fatal(err)
		}
		var text string
		for _, block := range regexp.MustCompile("(?s)```cue\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
			text += block[1]
		}
		config, err := Files(t.Context(), files{"clusters/fleet.cue": "package clusters\nfleet: name: \"test\"\n", "clusters/guide/cluster.cue": text}.bytes())
		if findings := slices.Concat(config.Findings, config.Sources["guide"].Findings); err != nil || len(findings) > 0 || len(config.Fleet.Clusters) != 1 {
			t.Errorf("%s: %v %+v", name, err, findings)
		}
	}
}
