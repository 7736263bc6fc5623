package toolkit

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster-hpc/muster/schema/plan"
)

// A variable is an entry of vars. The deployment's hide the blueprint's.
type variable struct {
	value
	// own is set for one of the deployment file, and spare once it may be blank.
	own, used, spare bool
	// blamed is set once a denial has said to fill it in.
	blamed bool
}

var (
	secretName = regexp.MustCompile(`(?i)passw|passphrase|secret|token|credential|(^|_)(key|pass|pwd|apikey)$|^tcpx_kernel_login$`)
	// Google's guide spells what is to be replaced in capitals, as in PROJECT_ID.
	placeholder = regexp.MustCompile(`^(<.*>|\$\{?\w+\}?|\{\{.*\}\}|\.\.\.|(?i:todo|tbd|fixme|x{3,}|change[-_ ]?me|replace[-_ ]?me|your[-_ ].*)|` +
		`([A-Z0-9]+[-_])*(NAME|ID|REGION|ZONE|NUMBER|SIZE|COUNT|BUCKET|PROJECT|RESERVATION|LOGIN|PASSWORD|KEY)([-_][A-Z0-9]+)*)$`)
	// An expression is $(...), which a backslash turns into plain text.
	expression = regexp.MustCompile(`\\?\$\((?:vars\.([-\w.]+)\))?`)
)

func (im *Import) declare(v value, own bool) {
	if earlier := im.vars[v.name]; earlier == nil {
		im.vars[v.name] = &variable{value: v, own: own}
		im.declared = append(im.declared, im.vars[v.name])
	} else if own {
		im.deny(v.place(), "%s is set on line %d too; keep one of the two", v.name, earlier.node.Line)
	}
}

// readDeployment takes for a variable whatever has slipped out from under vars.
func (im *Import) readDeployment(top value) {
	isBlueprint := im.get(top, "deployment_groups").set()
	var backend func(v value)
	backend = func(v value) {
		if v.name == "bucket" {
			im.omit(v.place(), "the bucket for Terraform's state", "muster keeps no such state; a team shares its records through fleet.store")
			if problem := unfilled(v); problem != "" {
				im.find(plan.Warn, v.place(), "bucket %s, which does no harm here", problem)
			}
		}
		for _, inner := range v.entries() {
			if inner.name == "bucket" || inner.name == "configuration" && v.name != inner.name {
				backend(inner)
			}
		}
	}
	for _, v := range top.entries() {
		switch {
		case v.name == "vars":
			for _, inner := range v.entries() {
				im.declare(inner, true)
			}
		case slices.Contains([]string{"terraform_backend_defaults", "type", "configuration", "bucket"}, v.name):
			backend(v)
		case !isBlueprint:
			im.declare(v, true)
		}
	}
}

// unfilled says how a value falls short of being one, or returns "".
func unfilled(v value) string {
	switch {
	case !v.is(yaml.ScalarNode):
	case v.raw() == "":
		return "is blank"
	case placeholder.MatchString(v.raw()) && secretName.MatchString(v.name):
		return "is a placeholder"
	case placeholder.MatchString(v.raw()):
		return "is the placeholder " + v.raw()
	}
	return ""
}

func (im *Import) refuseUnfilled(v value) {
	im.deny(v.place(), "%s %s; fill it in", v.name, unfilled(v))
}

// checkVariables names each value of the deployment that was never filled in.
func (im *Import) checkVariables() {
	for _, v := range im.declared {
		switch problem := unfilled(v.value); {
		case !v.own || v.blamed || problem == "":
		case secretName.MatchString(v.name) || v.spare && v.raw() == "":
			im.find(plan.Warn, v.place(), "%s %s, which does no harm here", v.name, problem)
		default:
			im.refuseUnfilled(v.value)
		}
	}
}

// variable returns one, or an absent value, and marks it as read.
func (im *Import) variable(name string) value {
	v := im.vars[name]
	if v == nil {
		return value{}
	}
	v.used = true
	return v.value
}

// need is variable for one that must be there.
func (im *Import) need(name string, at place) value {
	v := im.variable(name)
	if !v.set() {
		im.deny(at, "%s is not set; add it to the deployment file, under vars", name)
	}
	return v
}

// lookUp follows a path such as base_image.project. It returns an absent value
// for a secret, so that none can be carried by any route.
func (im *Import) lookUp(path string, at place) value {
	names := strings.Split(path, ".")
	if slices.ContainsFunc(names, secretName.MatchString) {
		return value{}
	}
	v := im.need(names[0], cmp.Or(at, im.vars["deployment_name"].placeIfSet(), im.top))
	for _, name := range names[1:] {
		v = im.get(v, name)
	}
	return v
}

func (v *variable) placeIfSet() place {
	if v == nil {
		return place{}
	}
	return v.place()
}

// resolve follows a value that is nothing but $(vars.NAME).
func (im *Import) resolve(v value) value {
	for {
		m := expression.FindStringSubmatch(v.raw())
		if m == nil || m[0] != v.raw() || m[1] == "" || m[0][0] == '\\' || !im.spend(v, 4096) {
			return v
		}
		next := im.lookUp(m[1], v.place())
		if !next.set() || !im.spend(v, 64*len(next.node.Content)) {
			return v
		}
		v = next
	}
}

// spend ends the expansion of variables that refer to each other.
func (im *Import) spend(v value, n int) bool {
	if im.budget < 0 {
		return false
	}
	if im.budget -= n; im.budget < 0 {
		im.deny(v.place(), "%s expands without end; look for variables that refer to each other", v.name)
	}
	return im.budget >= 0
}

// get returns a mapping's value for a key.
func (im *Import) get(v value, key string) value {
	for _, entry := range im.resolve(v).entries() {
		if entry.name == key {
			return entry
		}
	}
	return value{}
}

// expand puts variables in their places. It fails for a text that holds a
// secret's name, or an expression that only Terraform can work out.
func (im *Import) expand(v value) (text string, ok bool) {
	if v = im.resolve(v); !v.is(yaml.ScalarNode) || v.null() || !im.spend(v, 4096+len(v.node.Value)) {
		return "", false
	}
	ok = true
	text = expression.ReplaceAllStringFunc(v.node.Value, func(match string) string {
		if match[0] == '\\' {
			return match[1:]
		} else if match == "$(" {
			ok = false
			return ""
		}
		inner, known := im.expand(im.lookUp(match[len("$(vars."):len(match)-1], v.place()))
		ok = ok && known
		return strings.TrimSpace(inner)
	})
	return text, ok
}

// text returns a value that the cluster needs, or denies it. An absent one is
// only reported as such.
func (im *Import) text(v value) (string, bool) {
	if v = im.resolve(v); !v.set() {
		return "", false
	} else if unfilled(v) != "" {
		im.refuseUnfilled(v)
		return "", false
	}
	denied := len(im.Findings)
	text, ok := im.expand(v)
	switch {
	case ok, v.file == "", im.budget < 0:
	case !v.is(yaml.ScalarNode):
		im.deny(v.place(), "%s is a list or a map; give it one plain value", v.name)
	case len(im.Findings) == denied:
		im.deny(v.place(), "%s comes from a secret, an unset variable or an expression that only Terraform can work out; write its value here", v.name)
	}
	return strings.TrimSpace(text), ok
}

// optional is text for a value that may be left blank.
func (im *Import) optional(v value) string {
	if v = im.resolve(v); v.is(yaml.ScalarNode) && v.raw() == "" {
		return ""
	}
	text, _ := im.text(v)
	return text
}

// A leading zero would be octal to Toolkit.
var wholeNumber = regexp.MustCompile(`^\+?(0|[1-9][0-9]{0,8})(\.0*)?$`)

func (im *Import) number(v value, otherwise int) int {
	text, ok := im.text(v)
	m := wholeNumber.FindStringSubmatch(text)
	if m == nil {
		if v = im.resolve(v); ok {
			im.deny(v.place(), "%s is %q; write a whole number, such as 16", v.name, text)
		}
		return otherwise
	}
	n, _ := strconv.Atoi(m[1])
	return n
}

func (im *Import) flag(v value, otherwise bool) bool {
	switch text := im.optional(v); strings.ToLower(text) {
	case "":
		return otherwise
	case "true", "yes", "on", "y":
		return true
	case "false", "no", "off", "n":
	default:
		v = im.resolve(v)
		im.deny(v.place(), "%s is %q; write true or false", v.name, text)
	}
	return false
}
