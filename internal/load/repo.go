package load

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/load/cuefile"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	clustersDir     = "clusters"
	clustersPackage = "clusters"
)

var clusterName = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,28}[a-z0-9])?$`)

// CheckClusterName says what is wrong with a cluster's name, or returns "".
func CheckClusterName(name string) string {
	if clusterName.MatchString(name) {
		return ""
	}
	return quote(name) + " cannot name a cluster: a name has up to 30 lowercase letters, digits and hyphens, " +
		"starts with a letter and does not end in a hyphen"
}

// A repo is the files of a config repo, sorted by what they are for.
type repo struct {
	// dirs holds the CUE files that can be loaded, by directory.
	dirs     map[string][]*file
	module   module
	clusters []string
	// findings are about files as such, by cluster or under "" for none.
	findings map[string][]plan.Finding
	// lost marks the directories with a file that seems meant to be loaded and
	// is not. What they appear to lack may be in that file.
	lost map[string]bool
	// first is some file of each cluster's directory.
	first map[string]string
}

type file struct {
	path, pkg string
	text      []byte
	imports   []string
}

func isCUE(name string) bool { return path.Ext(name) == ".cue" }

// clusterOf returns the directory directly under clusters/ that holds a file.
func clusterOf(file string) string {
	rest, ok := strings.CutPrefix(file, clustersDir+"/")
	if name, _, nested := strings.Cut(rest, "/"); ok && nested {
		return name
	}
	return ""
}

// skippedByCUE says why the cue command would pass over a file of this name.
func skippedByCUE(name string) string {
	switch {
	case strings.HasPrefix(name, "_"), strings.HasPrefix(name, "."):
		return "starts with " + quote(name[:1])
	case strings.HasSuffix(name, "_test.cue"), strings.HasSuffix(name, "_tool.cue"):
		return "ends in " + name[len(name)-len("_test.cue"):]
	}
	return ""
}

func readRepo(files map[string][]byte) *repo {
	r := &repo{
		dirs: map[string][]*file{}, findings: map[string][]plan.Finding{},
		lost: map[string]bool{}, first: map[string]string{},
	}
	names := sortedKeys(files)
	byPath := r.index(files)
	r.readModule(byPath[moduleFile])
	imported := r.imported()

	library := map[string]bool{}
	for _, name := range names {
		if !strings.HasPrefix(name, clustersDir+"/") {
			continue
		}
		cluster := clusterOf(name)
		if f := byPath[name]; imported[f] && (f.pkg != clustersPackage || strings.Count(name, "/") > 2) {
			library[cluster] = true
			continue
		}
		if strings.HasPrefix(cluster, ".") && !isCUE(name) {
			r.note("", warn(ruleLayout, Position{name, 1}, notRead)) // An editor's settings, most likely.
			continue
		}
		if cluster != "" && r.first[cluster] == "" {
			r.first[cluster] = name
		}
		r.classify(name, byPath[name])
	}

	for _, name := range sortedKeys(r.first) {
		empty := len(r.own(name)) == 0
		if empty && library[name] {
			r.findings[""] = append(r.findings[""], r.findings[name]...)
			continue
		}
		r.clusters = append(r.clusters, name)
		if empty && !plan.Denied(r.findings[name]) {
			r.note(name, deny(ruleLayout, r.start(name), "clusters/%s holds no CUE file, and each directory "+
				"under clusters/ is a cluster; add cluster.cue, or move the directory", name))
		} else if problem := CheckClusterName(name); problem != "" && !empty {
			r.note(name, deny(ruleLayout, r.start(name), "%s; rename the directory", problem))
		}
	}
	if len(r.clusters) == 0 {
		// A fleet outlives its last cluster, but a tree with no config at all is
		// more often a checkout that went wrong.
		const none = "there are no clusters: each is a directory under clusters/, such as clusters/lab/cluster.cue"
		if len(r.own("")) > 0 {
			r.note("", warn(ruleLayout, r.start(""), none))
		} else {
			r.note("", deny(ruleLayout, r.start(""), none+"; run muster init to write one"))
		}
	}
	return r
}

// index fills r.dirs, and returns the same files by path.
func (r *repo) index(files map[string][]byte) map[string]*file {
	byPath := map[string]*file{}
	for _, name := range sortedKeys(files) {
		if isCUE(name) && skippedByCUE(path.Base(name)) == "" {
			f := &file{path: name, text: cuefile.Text(files[name])}
			f.pkg, f.imports = cuefile.Header(f.text)
			byPath[name] = f
			r.dirs[path.Dir(name)] = append(r.dirs[path.Dir(name)], f)
		}
	}
	return byPath
}

func (r *repo) note(cluster string, f plan.Finding) {
	r.findings[cluster] = append(r.findings[cluster], f)
}

var (
	documentation = regexp.MustCompile(`(?i)(\.(md|markdown|rst|adoc)$|^(readme|licen[cs]e|notice|owners|codeowners)(\.txt)?$|` +
		`^\.(git[a-z]+|keep|editorconfig|ds_store)$|^thumbs\.db$)`)
	// droppings are what editors, patch and macOS leave beside a file.
	droppings = regexp.MustCompile(`(^\.[#_]|^#|~$|\.(sw.|bak|orig|rej|tmp)$)`)
	// configLike names were probably meant to take effect.
	configLike = regexp.MustCompile(`(?i)(\.(ya?ml|jsonc?|toml|hcl|tf|rego|cu|ceu)$|\.cue\b)`)
)

const notRead = "this file is not read, since only .cue files are; remove it or move it out of clusters/"

// classify notes a file under clusters/ that will not be loaded.
func (r *repo) classify(name string, f *file) {
	cluster, base, at := clusterOf(name), path.Base(name), Position{name, 1}
	refuse := func(format string, args ...any) {
		r.note(cluster, deny(ruleLayout, at, format, args...))
		r.lost[path.Join(clustersDir, cluster)] = true
	}
	switch {
	case strings.HasSuffix(base, "Zone.Identifier"):
		r.note(cluster, warn(ruleLayout, at, "Windows left this file to mark a download, and it is not read; remove it"))
	case documentation.MatchString(base):
	case droppings.MatchString(base), !configLike.MatchString(base):
		r.note(cluster, warn(ruleLayout, at, notRead))
	case path.Ext(base) == ".rego":
		r.note(cluster, deny(ruleLayout, at, "policies under clusters/ never run; move this file to policies/"))
	case !isCUE(base):
		refuse("this file is not read, since its name does not end in .cue; " +
			"write it as CUE under such a name, or move it out of clusters/")
	case f == nil:
		refuse("CUE skips a file whose name %s; rename it, or move it out of clusters/", skippedByCUE(base))
	case strings.Count(name, "/") > 2:
		refuse("this file is too deep to be part of a cluster, and nothing imports it; "+
			"move it to clusters/%s/, or give it a directory directly under clusters/", cluster)
	case f.pkg != clustersPackage:
		syntax, findings := r.parse(f)
		switch {
		case syntax == nil:
			r.findings[cluster] = append(r.findings[cluster], findings...)
			r.lost[path.Dir(name)] = true
		case f.pkg == "" && len(syntax.Decls) == 0:
			refuse(`this file is empty; restore or remove it, or start it with "package clusters"`)
		case f.pkg == "":
			refuse(`this file has no package clause, so CUE would skip it; start it with "package clusters"`)
		default:
			at.Line = packageLine(syntax)
			refuse(`this file is in package %s, which nothing imports; write "package clusters"`, f.pkg)
		}
	}
}

// own returns the files of a cluster's directory, or of clusters/ for "".
func (r *repo) own(cluster string) []*file {
	return r.inPackage(path.Join(clustersDir, cluster), clustersPackage)
}

func (r *repo) inPackage(dir, pkg string) []*file {
	return slices.DeleteFunc(slices.Clone(r.dirs[dir]), func(f *file) bool { return f.pkg != pkg })
}

// withParents returns a package's files as CUE gathers them: those of dir and
// of each directory above it, outermost first.
func (r *repo) withParents(dir, pkg string) []*file {
	if dir == "." {
		return r.inPackage(dir, pkg)
	}
	return append(r.withParents(path.Dir(dir), pkg), r.inPackage(dir, pkg)...)
}

// start is the place to report what concerns a cluster, or for "" the shared
// files, as a whole.
func (r *repo) start(cluster string) Position {
	own := r.own(cluster)
	for _, f := range own {
		if base := path.Base(f.path); base == "cluster.cue" || base == "fleet.cue" {
			return Position{f.path, 1}
		}
	}
	switch {
	case len(own) > 0:
		return Position{own[0].path, 1}
	case cluster != "":
		return Position{r.first[cluster], 1}
	}
	return Position{File: clustersDir}
}
