// Package recipe writes the script that turns a base image into a recipe's
// image, and reads how it went.
//
// The script is lib.sh, the files of steps/ and main.sh. What a recipe says
// reaches it only as quoted values.
package recipe

import (
	"embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/schema"
)

//go:embed lib.sh main.sh steps hooks
var files embed.FS

// Steps names the steps of a build, in order.
func Steps(b schema.Build) []string {
	steps := []string{"packages"}
	if b.Plugin == "tcpx" {
		// Every later module is built for this kernel.
		steps = append(steps, "kernel")
	}
	if b.Driver != "" {
		steps = append(steps, "driver", "dcgm")
	}
	if b.BareMetal {
		// Lustre's client and gIB are then built on its RDMA stack.
		steps = append(steps, "doca", "asapd")
	}
	steps = append(steps, "slurm", "containers", "nfs", "gcsfuse", "lustre")
	if b.Driver != "" && b.Plugin != "" {
		steps = append(steps, b.Plugin, "nccl")
	}
	return append(steps, "hooks", "settings", "scripts", "clean")
}

// hook names the program that runs before and after each job, if there is one.
func hook(b schema.Build) string {
	switch {
	case b.Driver == "":
	case b.Plugin == "tcpx" || b.Plugin == "tcpxo":
		return "rxdm"
	case b.Plugin == "gib" && b.Arch == "arm64":
		return "imex"
	}
	return ""
}

// Script returns the startup script of the machine that builds an image. It
// holds the names of the secrets, and never their values.
func Script(image string, b schema.Build) (string, error) {
	var script strings.Builder
	var failure error
	read := func(path string) string {
		text, err := files.ReadFile(path)
		if err != nil {
			failure = fmt.Errorf("write the build script of %s: %w", image, err)
		}
		return string(text)
	}
	hookText := ""
	if hook(b) != "" {
		hookText = read("hooks/" + hook(b) + ".sh")
	}
	script.WriteString("#!/bin/bash\n# Builds an image. It runs as root, on a machine that is thrown away.\n")
	for _, value := range [][2]string{
		{"IMAGE", image}, {"ARCH", b.Arch}, {"DRIVER", b.Driver}, {"SLURM", b.Slurm}, {"PLUGIN", b.Plugin},
		{"HOOK", hook(b)}, {"HOOK_TEXT", hookText},
	} {
		fmt.Fprintf(&script, "%s=%s\n", value[0], quote(value[1]))
	}
	array := func(name string, words []string) {
		script.WriteString(name + "=(")
		for _, word := range words {
			script.WriteString(" " + quote(word))
		}
		script.WriteString(" )\n")
	}
	secrets, scripts := slices.Sorted(maps.Keys(b.Secrets)), slices.Sorted(maps.Keys(b.Scripts))
	var versions, texts []string
	for _, name := range secrets {
		versions = append(versions, b.Secrets[name])
	}
	for _, name := range scripts {
		texts = append(texts, executable(b.Scripts[name]))
	}
	array("SECRET_NAMES", secrets)
	array("SECRET_VERSIONS", versions)
	array("SCRIPT_NAMES", scripts)
	array("SCRIPT_TEXTS", texts)
	array("STEPS", Steps(b))
	script.WriteString(read("lib.sh"))
	for _, step := range Steps(b) {
		fmt.Fprintf(&script, "\nstep_%s() {\n%s}\n", step, read("steps/"+step+".sh"))
	}
	script.WriteString("\n" + read("main.sh"))
	return script.String(), failure
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// executable returns a script as the kernel can run it. One that names no
// interpreter stops at its first failure, since half an image is worse than none.
func executable(text string) string {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	if trimmed := strings.TrimLeft(text, " \t\n"); strings.HasPrefix(trimmed, "#!") {
		return trimmed
	}
	return "#!/bin/bash -e\n" + text
}
