package planner

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/schema/plan"
)

// diff lists the fields that differ, by name. An unset field equals an empty one.
func diff(from, to map[string]string) (fields []plan.Field) {
	for name, value := range to {
		if from[name] != value {
			fields = append(fields, plan.Field{Name: name, From: from[name], To: value})
		}
	}
	for name, value := range from {
		if _, kept := to[name]; !kept && value != "" {
			fields = append(fields, plan.Field{Name: name, From: value})
		}
	}
	slices.SortFunc(fields, func(a, b plan.Field) int { return cmp.Compare(a.Name, b.Name) })
	return fields
}

// orEmpty returns a map that can be written to.
func orEmpty[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return m
}
