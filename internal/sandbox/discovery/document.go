package discovery

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// An api is one version of a service, in the terms of
// https://developers.google.com/discovery/v1/reference/apis.
type api struct {
	ServicePath string
	// Parameters are those that every method takes.
	Parameters map[string]*schema
	Schemas    map[string]*schema
	resource
	routes []route
}

type resource struct {
	Methods   map[string]*method
	Resources map[string]resource
}

type method struct {
	ID, HTTPMethod, Path, FlatPath string
	Parameters                     map[string]*schema
	Request, Response              *schema
	SupportsMediaDownload          bool
	UseMediaDownloadService        bool
	MediaUpload                    struct {
		Protocols map[string]struct{ Path string }
	}
}

// A schema describes a value or a parameter.
type schema struct {
	Ref                         string `json:"$ref"`
	Type, Format, Description   string
	Enum                        []string
	Properties                  map[string]*schema
	Items, AdditionalProperties *schema
	ReadOnly                    bool

	Location           string
	Required, Repeated bool

	// numbers are the other spelling of Enum, which only descriptors give.
	numbers []string
}

// outputOnly also reads the description, where Compute often says it instead.
func (s *schema) outputOnly() bool {
	opening := strings.ToLower(s.Description[:min(len(s.Description), len("[output only]"))])
	return s.ReadOnly || opening == "[output only]" || strings.HasPrefix(opening, "output only.")
}

// A route is a path at which a method is served.
type route struct {
	*method
	segments []string
	upload   bool
}

func (a *api) addRoutes(r resource) {
	for _, m := range r.Methods {
		a.routes = append(a.routes, route{m, strings.Split("/"+a.ServicePath+cmp.Or(m.FlatPath, m.Path), "/"), false})
		if m.UseMediaDownloadService {
			a.routes = append(a.routes, route{m, strings.Split("/download/"+a.ServicePath+m.Path, "/"), false})
		}
		for _, protocol := range m.MediaUpload.Protocols {
			a.routes = append(a.routes, route{m, strings.Split(protocol.Path, "/"), true})
		}
	}
	for _, inner := range r.Resources {
		a.addRoutes(inner)
	}
}

// match returns how many characters of the path the route spells out, or -1.
func (r route) match(segments []string) (literal int) {
	if len(segments) != len(r.segments) {
		return -1
	}
	for i, want := range r.segments {
		_, verb, variable := strings.Cut(want, "}")
		switch got := segments[i]; {
		case !variable && got == want:
			literal += len(want)
		case variable && len(got) > len(verb) && strings.HasSuffix(got, verb):
			literal += len(verb)
		default:
			return -1
		}
	}
	return literal
}

// find returns the most specific route for a request.
func (a *api) find(httpMethod, path string) (found route, ok bool) {
	segments, best := strings.Split(path, "/"), -1
	for _, r := range a.routes {
		if r.HTTPMethod != httpMethod {
			continue
		}
		if literal := r.match(segments); literal > best {
			found, best = r, literal
		}
	}
	return found, best >= 0
}

var (
	apis           sync.Map
	versionPattern = regexp.MustCompile(`/(v\d\w*|alpha|beta)/`)
)

// describe returns the description of a service, at the version in a path.
func describe(service, path string) (*api, error) {
	version := versionPattern.FindStringSubmatch(path)
	if version == nil {
		return nil, errors.New("the path names no version of an API")
	}
	load, _ := apis.LoadOrStore(service+"/"+version[1], sync.OnceValues(func() (*api, error) {
		return readDocument(service, version[1])
	}))
	return load.(func() (*api, error))()
}

var moduleDir = sync.OnceValues(func() (string, error) {
	list := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "google.golang.org/api")
	list.Dir, list.Env = startDir, startEnv
	out, err := list.CombinedOutput()
	dir := strings.TrimSpace(string(out))
	if err != nil || !filepath.IsAbs(dir) {
		return "", errors.Join(fmt.Errorf("find google.golang.org/api in the module cache: go list printed %q", dir), err)
	}
	return dir, nil
})

// Tests change their directory and environment, and go list needs the first ones.
var (
	startDir, _ = os.Getwd()
	startEnv    = os.Environ()
)

func readDocument(service, version string) (*api, error) {
	dir, err := moduleDir()
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(dir, service, version, service+"-api.json"))
	if errors.Is(err, os.ErrNotExist) {
		return fromDescriptors(service, version)
	} else if err != nil {
		return nil, err
	}
	a := &api{}
	if err := json.Unmarshal(text, a); err != nil {
		return nil, fmt.Errorf("read the discovery document of %s %s: %w", service, version, err)
	}
	a.addRoutes(a.resource)
	if service == "storage" {
		markStorageOutputs(a)
	}
	return a, nil
}

// markStorageOutputs makes up for Storage's document, which marks no field as
// output-only. These are ones that only the server can know.
func markStorageOutputs(a *api) {
	outputs := []string{
		"id", "selfLink", "mediaLink", "projectNumber", "owner", "locationType", "generation", "metageneration",
		"size", "componentCount", "timeCreated", "timeDeleted", "timeFinalized", "updated",
	}
	for _, name := range []string{"Bucket", "Object"} {
		for field, s := range a.Schemas[name].Properties {
			s.ReadOnly = s.ReadOnly || slices.Contains(outputs, field)
		}
	}
}
