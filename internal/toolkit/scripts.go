package toolkit

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster-hpc/muster/internal/load"
)

// A step is one of Toolkit's runners: a script, or a file to write.
type step struct {
	name, text, args string
	isFile           bool
	// when is a test in bash, or empty for every machine.
	when string
	from place
}

var scriptOutput = regexp.MustCompile(`^\$\(([-\w]+)\.\w*startup_script\)$`)

// scriptModule returns the module that provides a setting, or nil.
func (im *Import) scriptModule(m *module, setting string) *module {
	v := im.resolve(im.peek(m, setting))
	if ref := scriptOutput.FindStringSubmatch(v.raw()); ref != nil {
		if source := im.module(ref[1]); source != nil && source.kind == kindScript {
			return source
		}
	} else if used := im.used(m, kindScript); len(used) > 0 && !v.set() {
		return used[0]
	}
	return nil
}

// steps returns what a setting runs, which is a module's runners or plain text.
func (im *Import) steps(m *module, setting, when string) (steps []step) {
	v := im.setting(m, setting)
	source := im.scriptModule(m, setting)
	if source == nil {
		if v = im.resolve(v); v.raw() == "" && !v.is(yaml.SequenceNode) {
			return nil
		}
		return im.carry(m.id+": "+setting, step{name: setting, when: when, from: v.place()}, v)
	}
	var stock []string
	for _, runner := range im.resolve(im.setting(source, "runners")).items() {
		name, _ := im.expand(im.get(runner, "destination"))
		s := step{name: name, when: when, from: runner.place()}
		what := source.id + ": " + cmp.Or(name, "a runner")
		args, known := im.expand(im.get(runner, "args"))
		switch kind := im.get(runner, "type").raw(); {
		case strings.HasSuffix(runner.raw(), "_runner)"):
			// Another module's mount is a volume here, or is listed with that module.
		case stockSteps[name] == covered:
			stock = append(stock, path.Base(name))
		case stockSteps[name] != "":
			im.omit(s.from, what, stockSteps[name])
		case kind != "shell" && kind != "data":
			im.omit(s.from, what, "only shell and data runners are carried over; run a playbook from a script of your own")
		case !known && im.get(runner, "args").set() || im.holdsSecret(args) || name == "":
			im.omit(s.from, what, unsafeText)
		default:
			s.isFile, s.args = kind == "data", args
			steps = append(steps, im.carry(what, s, im.get(runner, "content"))...)
		}
	}
	if len(stock) > 0 {
		im.omit(source.at, source.id+": "+strings.Join(stock, ", "), covered)
	}
	return steps
}

const unsafeText = "it holds a secret, or an expression that only Terraform can work out; copy it by hand, and name secrets in a recipe's secrets"

// carry gives a step its text, or lists it and returns nothing.
func (im *Import) carry(what string, s step, content value) []step {
	text, ok := im.expand(content)
	switch {
	case !content.set():
		im.omit(s.from, what, "its text is in a file of its own, which is not read; paste it in as content, or copy it by hand")
	case !ok || im.holdsSecret(text):
		im.omit(s.from, what, unsafeText)
	case isStockText(text):
		im.omit(s.from, what, covered)
	default:
		s.text = text
		return []step{s}
	}
	return nil
}

// secretText matches a password that is given outright, and well-known tokens.
var secretText = regexp.MustCompile(`(?i)(passw(or)?d|secret|token|api[-_]?key|access[-_]?key)\w*["']?\s*[=:]\s*["']?[^\s"'$` + "`" + `]|` +
	`--(password|token)[ =]["']?[^\s"'$]|\bbearer\s+[\w.-]{8}|://[^/\s:@]+:[^/\s@$]+@|(?-i:\b(gh[pousr]_|github_pat_|hf_|glpat-|xox[abp]-|AKIA|AIza|ya29\.)[-\w]{16})`)

func (im *Import) holdsSecret(text string) bool {
	return load.IsPrivateKey(text) || secretText.MatchString(text) || slices.ContainsFunc(im.declared, func(v *variable) bool {
		return secretName.MatchString(v.name) && len(v.raw()) >= 4 && strings.Contains(text, v.raw())
	})
}

func (im *Import) convertScripts(pools []pool) {
	var boot []step
	for _, p := range pools {
		boot = append(boot, im.steps(p.module, "startup_script", "$MUSTER_POOL == "+p.name)...)
	}
	for _, m := range im.ofKind(kindController) {
		for _, role := range [][2]string{{"compute", "worker"}, {"controller", "head"}, {"login", "login"}} {
			boot = append(boot, im.steps(m, role[0]+"_startup_script", "$MUSTER_ROLE == "+role[1])...)
		}
		for _, hook := range []string{"prolog", "epilog"} {
			var steps []step
			for _, script := range im.resolve(im.setting(m, hook+"_scripts")).items() {
				name, _ := im.expand(im.get(script, "filename"))
				if what := m.id + ": " + name; stockSteps[name] != "" {
					im.omit(script.place(), what, stockSteps[name])
				} else {
					steps = append(steps, im.carry(what, step{name: name, from: script.place()}, im.get(script, "content"))...)
				}
			}
			// Toolkit runs them in the order of their names.
			slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.name, b.name) })
			im.putScript("slurm."+hook, steps)
		}
	}
	if im.putScript("lifecycleScript", boot); len(boot) > 0 {
		im.note("lifecycleScript runs at every boot, and again when its text changes. Check that your startup scripts are safe to repeat.")
	}
	im.convertBuild(pools)
}

func (im *Import) convertBuild(pools []pool) {
	n := 0
	for _, m := range im.ofKind(kindImage) {
		for _, s := range im.steps(m, "startup_script", "") {
			n++
			im.putScript("recipes.default.scripts."+im.key("script", fmt.Sprintf("step-%02d-%s", n, strings.TrimSuffix(path.Base(s.name), ".sh"))), []step{s})
		}
		im.dismiss(m, ownImage)
	}
	for _, p := range pools {
		if n > 0 {
			im.put("pools."+p.name+".image", "default", place{})
		}
	}
}

func (im *Import) putScript(at string, steps []step) {
	if len(steps) > 0 {
		im.put(at, join(steps), steps[0].from)
	}
}

// join makes one script of some steps. Each keeps its own interpreter, and an
// exit in one does not skip the next.
func join(steps []step) string {
	if s := steps[0]; len(steps) == 1 && !s.isFile && s.when == "" && s.args == "" {
		return s.text
	}
	var b strings.Builder
	b.WriteString("#!/bin/bash\nset -e\nwork=$(mktemp -d)\ntrap 'rm -rf \"$work\"' EXIT\ncd \"$work\"\n")
	for i, s := range steps {
		if s.when != "" && (i == 0 || steps[i-1].when != s.when) {
			fmt.Fprintf(&b, "\nif [[ %s ]]; then", s.when)
		}
		end := "END"
		for strings.Contains(s.text, end) {
			end += "_"
		}
		name := s.name
		if !path.IsAbs(name) {
			name = "./" + name
		}
		b.WriteString("\n")
		if dir := path.Dir(name); dir != "." {
			fmt.Fprintf(&b, "mkdir -p -- %s\n", quote(dir))
		}
		fmt.Fprintf(&b, "cat >%s <<'%s'\n%s\n%[2]s\n", quote(name), end, strings.TrimSuffix(s.text, "\n"))
		if !s.isFile {
			// The arguments are shell text to Toolkit too.
			fmt.Fprintf(&b, "chmod u+x %s\n%s\n", quote(name), strings.TrimSpace(quote(name)+" "+s.args))
		}
		if s.when != "" && (i == len(steps)-1 || steps[i+1].when != s.when) {
			b.WriteString("fi\n")
		}
	}
	return b.String()
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
