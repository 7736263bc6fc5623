package main

import (
	"strings"
	"testing"
)

func TestSandboxFaultRefusesWhatItCannotDo(t *testing.T) {
	namedSandbox(t)
	for line, want := range map[string]string{
		"fault fire":                                    "unknown command",
		"fault xid m --project acme-ml":                 "accepts 2 arg",
		"fault xid m many --project acme-ml":            "must be a number",
		"fault xid m 79":                                `"project" not set`,
		"fault hang m --gpu 1 --project acme-ml":        "unknown flag",
		"fault slow-link m --persist --project acme-ml": "no such machine",
		"fault preempt m --project acme-ml":             "no such machine",
		"preempt m --project acme-ml":                   "no such machine",
	} {
		if _, err := runSandboxCommand(t, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q in the error", line, err, want)
		}
	}
}
