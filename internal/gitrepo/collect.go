package gitrepo

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/load/cuefile"
	"github.com/muster-hpc/muster/schema/plan"
)

// The limits of a snapshot.
const (
	maxFile    = 4 << 20
	maxTotal   = 32 << 20
	maxEntries = 50_000
	// maxNesting counts the names in a path.
	maxNesting = 32
)

var errFull = fmt.Errorf("the config has more than %d files or %d MiB; move what is not config out of clusters/ and policies/",
	maxEntries, maxTotal>>20)

// A collector gathers a snapshot. Its names are relative to the config root.
type collector struct {
	Snapshot
	tree           tree
	root           string
	size, entries  int
	packages       map[string]bool
	pendingImports []string
}

func collect(t tree, root string) (Snapshot, error) {
	c := &collector{tree: t, root: root, packages: map[string]bool{}}
	c.Files = map[string][]byte{}
	var err error
	for _, name := range []string{"clusters", "policies", "cue.mod/module.cue"} {
		if err == nil {
			err = c.add(name, nil)
		}
	}
	if err == nil {
		err = c.addPackage(".")
	}
	for ; err == nil && len(c.pendingImports) > 0; c.pendingImports = c.pendingImports[1:] {
		err = c.addImport(c.pendingImports[0])
	}
	if errors.Is(err, errFull) {
		c.refuse("clusters", err.Error())
		err = nil
	}
	return c.Snapshot, err
}

func (c *collector) refuse(name, message string) {
	f := plan.Finding{Rule: "layout", Severity: plan.Deny, Message: message, File: name, Line: 1}
	if !slices.Contains(c.Findings, f) {
		c.Findings = append(c.Findings, f)
	}
}

// add takes in a file, or all of a directory, if it exists. The real paths of
// the directories being walked are in within.
func (c *collector) add(name string, within []string) error {
	if c.entries++; c.entries > maxEntries {
		return errFull
	}
	if strings.Count(name, "/") >= maxNesting {
		c.refuse(name, fmt.Sprintf("this is inside more than %d directories; move it up, or out of the config", maxNesting-1))
		return nil
	}
	// Emacs marks a file that is being edited with a link to nowhere.
	if strings.HasPrefix(path.Base(name), ".#") {
		return nil
	}
	actual, e, err := follow(c.tree, path.Join(c.root, name))
	var p *problem
	switch {
	case errors.As(err, &p):
		c.refuse(name, p.message)
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case e.kind == special:
		c.refuse(name, "this is neither a file nor a directory; remove it")
	case e.kind == regular:
		return c.addFile(name, actual, e)
	case slices.ContainsFunc(within, func(dir string) bool { return actual == "." || strings.HasPrefix(dir+"/", actual+"/") }):
		c.refuse(name, "this link leads to a directory that holds it; correct it or remove it")
	default:
		entries, err := c.tree.list(actual)
		if err != nil {
			return err
		}
		for _, child := range slices.Sorted(maps.Keys(entries)) {
			if err := c.add(path.Join(name, child), append(within, actual)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *collector) addFile(name, actual string, e entry) error {
	isCUE := path.Ext(name) == ".cue"
	if _, done := c.Files[name]; done {
		return nil
	}
	if !isCUE && strings.HasPrefix(name, "clusters/") {
		c.Files[name] = nil
		return nil
	}
	data, err := c.tree.read(actual, e)
	if errors.Is(err, errTooLarge) {
		c.refuse(name, fmt.Sprintf("this file is larger than %d MiB; split it, or move it out of the config", maxFile>>20))
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if c.size += len(data); c.size > maxTotal {
		return errFull
	}
	// A checkout may have converted line endings. Git, too, takes a file with a
	// zero byte for binary.
	if !bytes.Contains(data, []byte{0}) {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	}
	c.Files[name] = data
	if isCUE {
		_, imports := cuefile.Header(cuefile.Text(data))
		c.pendingImports = append(c.pendingImports, imports...)
	}
	return nil
}

// addImport takes in each package that an import could mean. Following imports
// spares a large repository from being searched, or fetched, in full.
func (c *collector) addImport(importPath string) error {
	for _, dir := range append(cuefile.Vendored(importPath), cuefile.Dirs(importPath)...) {
		// A package includes the files of the directories above it.
		for ; !c.packages[dir]; dir = path.Dir(dir) {
			if err := c.addPackage(dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// addPackage takes in the CUE files directly in dir, if it can be reached. The
// loader reports an import that finds nothing.
func (c *collector) addPackage(dir string) error {
	c.packages[dir] = true
	actual, e, err := follow(c.tree, path.Join(c.root, dir))
	var p *problem
	if errors.Is(err, fs.ErrNotExist) || errors.As(err, &p) || err == nil && e.kind != directory {
		return nil
	} else if err != nil {
		return err
	}
	entries, err := c.tree.list(actual)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if path.Ext(name) == ".cue" && entries[name].kind != directory {
			if err := c.add(path.Join(dir, name), nil); err != nil {
				return err
			}
		}
	}
	return nil
}
