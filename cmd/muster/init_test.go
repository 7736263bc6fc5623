package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestInitAsksForWhatTheWorkflowsLack(t *testing.T) {
	var local, bucket strings.Builder
	adviseOnWorkflows(&local, "")
	adviseOnWorkflows(&bucket, "gs://acme-muster")
	if !strings.Contains(local.String(), "gs://BUCKET") || strings.Contains(bucket.String(), "gs://BUCKET") {
		t.Errorf("with no store it says:%s\nand with a bucket:%s", &local, &bucket)
	}
	templates, _ := filepath.Glob("../../internal/scaffold/github/*")
	var variables [][]string
	for _, name := range templates {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		variables = append(variables, regexp.MustCompile(`vars\.(MUSTER_\w+)`).FindAllStringSubmatch(string(text), -1)...)
	}
	if len(variables) == 0 {
		t.Error("the workflows read no variable")
	}
	for _, variable := range variables {
		if !strings.Contains(bucket.String(), variable[1]) {
			t.Errorf("the advice lacks %s", variable[1])
		}
	}
}
