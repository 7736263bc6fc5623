// Package simulation tests the reconciler, the gcp provider and the head's loop
// together, in virtual time, under faults that a seed chooses. See
// docs/simulation.md.
//
// Go lets only package reconcile import the planner, so the checker here can
// share none of its logic.
package simulation
