package formattest

import "testing"

func TestOnlyAnAddedFieldKeepsAFormat(t *testing.T) {
	fixture := []byte(`{"Nodes": [{"Name": "a", "GPUs": 1}]}`)
	type nodes[T any] struct{ Nodes []T }
	if err := survives[nodes[struct {
		Name, Pool string
		GPUs       int
	}]](fixture); err != nil {
		t.Errorf("an added field: %v", err)
	}
	if survives[nodes[struct{ Name string }]](fixture) == nil {
		t.Error("a dropped field passes")
	}
	if survives[nodes[struct{ Name, GPUs string }]](fixture) == nil {
		t.Error("a field of another type passes")
	}
}
