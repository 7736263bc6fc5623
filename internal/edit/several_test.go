package edit

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/schema/plan"
)

type newest string

func (n newest) ResolveImage(context.Context, string) (string, error) { return string(n), nil }

func TestSeveralFieldsAtOnce(t *testing.T) {
	const image = `"projects/acme-ml/global/images/v2"`
	lab := plan.ClusterStatus{Name: "lab", Nodes: []plan.NodeStatus{{Name: "lab-gpu-001", Pool: "gpu"}, {Name: "lab-gpu-002", Pool: "gpu"}}}
	first := []string{"lab-gpu-001"}
	for name, c := range map[string]struct {
		req                 Request
		own, shared, output string
	}{
		"maxSize follows down": {req: Scale("lab", "gpu", 1), own: "cluster: pools: gpu: {size: ‹2›«1», maxSize: ‹2›«1»}\n"},
		"maxSize follows up":   {req: Scale("lab", "gpu", 3), own: "cluster: pools: gpu: {size: ‹2›«3», maxSize: ‹2›«3»}\n"},
		"maxSize refers":       {req: Scale("lab", "gpu", 3), own: "cluster: pools: gpu: {size: ‹2›«3», maxSize: size}\n"},
		"autoscaling stays":    {req: Scale("lab", "gpu", 0), own: "cluster: pools: gpu: {size: ‹2›«0», maxSize: 4}\n", output: "maxSize of 4"},
		"every pool's image": {req: SetImage("lab", "v2", ImageOptions{}),
			own: `cluster: pools: {a: {size: 1, image: ‹"v1"›«` + image + `»}, b: {size: 1‹›«, image: ` + image + `»}}`},
		"one image for two pools": {req: SetImage("lab", "v2", ImageOptions{}),
			own: `_image: ‹"projects/acme-ml/global/images/v1"›«` + image + "»\ncluster: pools: [_]: {size: 1, image: _image}\ncluster: pools: {a: {}, b: {}}\n"},
		"one image, spelt short": {req: SetImage("lab", "v2", ImageOptions{}),
			own: `_image: ‹"v1"›«` + image + "»\ncluster: pools: [_]: {size: 1, image: _image}\ncluster: pools: {a: {}, b: {}}\n"},
		"all or nothing": {req: SetImage("lab", "v2", ImageOptions{}), own: "cluster: pools: {a: size: 1, b: size: 1}\n",
			shared: `cluster: pools: b: image: "v1"`, output: "make the shared value a default"},
		"another recipe":    {req: SetImage("lab", "b", ImageOptions{}), own: `cluster: {recipes: {a: {}, b: driver: "570"}, pools: gpu: {size: 1, image: ‹"a"›«"b"»}}`},
		"a first recipe":    {req: SetImage("lab", "default", ImageOptions{}), own: `cluster: pools: gpu: {size: 1‹›«, image: "default"»}`},
		"no more recipe":    {req: SetImage("lab", "v2", ImageOptions{}), own: `cluster: pools: gpu: {machineType: "a3-highgpu-8g", size: 1‹›«, image: ` + image + `»}`},
		"the head alone":    {req: SetImage("lab", "v2", ImageOptions{Head: true}), own: plainPool + "‹›«cluster: head: image: " + image + "\n»"},
		"the same family":   {req: SetImage("lab", "family/f", ImageOptions{}), own: `cluster: pools: gpu: {size: 1, image: "acme-ml/family/f"}`, output: "add --resolve"},
		"a family moves on": {req: SetImage("lab", "family/f", ImageOptions{Resolver: newest(strings.Trim(image, `"`))}), own: `cluster: pools: gpu: {size: 1, image: ‹"family/f"›«` + image + `»}`},
		"remove a node": {req: RemoveNodes(lab, first),
			own: "cluster: {\n\tpools: gpu: {size: ‹2›«1», maxSize: ‹2›«1»}\n‹›«\tnodes: \"lab-gpu-001\": removed: true\n»}\n"},
		"remove it again": {req: RemoveNodes(lab, []string{"lab-gpu-001", "lab-gpu-002"}),
			own: "cluster: pools: gpu: size: ‹1›«0»\ncluster: nodes: \"lab-gpu-001\": removed: true\n‹›«cluster: nodes: \"lab-gpu-002\": removed: true\n»"},
		"label":          {req: LabelNodes(lab, first, map[string]*string{"flaky": new("")}), own: plainPool + "‹›«cluster: nodes: \"lab-gpu-001\": labels: flaky: \"\"\n»"},
		"unlabel":        {req: LabelNodes(lab, first, map[string]*string{"rack": nil}), own: plainPool + "‹cluster: nodes: \"lab-gpu-001\": labels: rack: \"a\"\n›«»"},
		"a pool's label": {req: LabelNodes(lab, first, map[string]*string{"rack": nil}), own: `cluster: pools: gpu: {size: 2, labels: rack: "a"}`, output: "belongs to pool gpu"},
		"terminate":      {req: Terminate("lab", true), own: plainPool + "‹›«cluster: state: \"terminated\"\ncluster: forceTerminate: true\n»"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := turns(t, c.req, files{labFile: c.own, sharedFile: c.shared})
			if got := fmt.Sprint(report(result), result.Notes); !strings.Contains(got, c.output) {
				t.Errorf("got %s, want %s", got, c.output)
			}
		})
	}
	t.Run("a name with no machine", func(t *testing.T) {
		_, err := Write(t.Context(), newRepo(t, files{labFile: plainPool}), RemoveNodes(lab, []string{"lab-gpu-003"}))
		if err == nil || !strings.Contains(err.Error(), "has no machine") {
			t.Errorf("got %v", err)
		}
	})
}
