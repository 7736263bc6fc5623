package cloud

import (
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lazyre"
)

// linkBase starts every self-link, whatever host a call came to.
const linkBase = "https://www.googleapis.com/compute/v1/"

// Compute's collections, as its paths spell them.
const (
	networks     = "networks"
	subnetworks  = "subnetworks"
	routers      = "routers"
	firewalls    = "firewalls"
	addresses    = "addresses"
	disks        = "disks"
	diskTypes    = "diskTypes"
	instances    = "instances"
	reservations = "reservations"
	images       = "images"
	machineTypes = "machineTypes"
	operations   = "operations"

	networkProfiles   = "networkProfiles"
	resourcePolicies  = "resourcePolicies"
	blocks            = "reservationBlocks"
	subBlocks         = "reservationSubBlocks"
	instanceTemplates = "instanceTemplates"
	groups            = "instanceGroupManagers"
	resizeRequests    = "resizeRequests"
)

// The levels that a Compute resource can live at.
const (
	global   = "global"
	regional = "regions"
	zonal    = "zones"
)

// A ref names a Compute resource, which need not exist.
type ref struct {
	project string
	// scope is "global", "regions/R" or "zones/Z". For a resource that lies
	// within another, the path of that one follows.
	scope            string
	collection, name string
}

func (r ref) key() string       { return r.scopeKey() + "/" + r.collection + "/" + r.name }
func (r ref) link() string      { return linkBase + r.key() }
func (r ref) scopeKey() string  { return "projects/" + r.project + "/" + r.scope }
func (r ref) scopeLink() string { return linkBase + r.scopeKey() }

func (r ref) level() string {
	level, _, _ := strings.Cut(r.scope, "/")
	return level
}

// location returns the name of the zone or region.
func (r ref) location() string {
	_, location, _ := strings.Cut(r.scope, "/")
	location, _, _ = strings.Cut(location, "/")
	return location
}

// child names a resource that lies within r.
func (r ref) child(collection, name string) ref {
	return ref{r.project, r.scope + "/" + r.collection + "/" + r.name, collection, name}
}

// parent names the resource that r lies within, or is the zero ref.
func (r ref) parent() ref { return refOf(r.scopeKey()) }

// outermost returns r, or the resource of its zone that it lies within.
func (r ref) outermost() ref {
	if strings.Count(r.scope, "/") > 1 {
		return r.parent().outermost()
	}
	return r
}

func (r ref) region() string { return regionOf(r.location()) }

// sibling names another resource of the same project and scope.
func (r ref) sibling(collection, name string) ref { return ref{r.project, r.scope, collection, name} }

// refOf reads a key or link that the cloud itself wrote.
func refOf(link string) ref {
	parts := strings.Split(strings.TrimPrefix(link, linkBase), "/")
	n := len(parts)
	if n < 5 {
		return ref{}
	}
	return ref{parts[1], strings.Join(parts[2:n-2], "/"), parts[n-2], parts[n-1]}
}

func keyOf(link string) string { return strings.TrimPrefix(link, linkBase) }

func keysOf(links []string) (keys []string) {
	for _, link := range links {
		keys = append(keys, keyOf(link))
	}
	return keys
}

var linkPattern = regexp.MustCompile(
	`^(?:https?://[^/]+/compute/[\w-]+/|/)?(?:projects/([^/]+)/)?(global|regions/[^/]+|zones/[^/]+)/(\w+)/((?:family/)?[^/]+)$`)

// resolve reads a full or partial URL that a caller in r's project wrote. A
// bare name is not a URL.
func (r ref) resolve(field, url, collection string) (ref, error) {
	if url == "" {
		return ref{}, required(field)
	}
	match := linkPattern.FindStringSubmatch(url)
	if match == nil || match[3] != collection || strings.Contains(match[4], "/") && collection != images {
		return ref{}, invalidField(field, url, "The URL is malformed.")
	}
	if match[1] != "" {
		r.project = match[1]
	}
	return ref{r.project, match[2], collection, match[4]}, nil
}

// The lengths are bounded because these names become keys on disk.
var (
	projectPattern = lazyre.New(`^[a-z0-9][-a-z0-9.:]{0,99}$`)
	regionPattern  = lazyre.New(`^[a-z]{1,20}-[a-z]{1,20}[0-9]{1,3}$`)
	zonePattern    = lazyre.New(`^[a-z]{1,20}-[a-z]{1,20}[0-9]{1,3}-(?:ai[0-9]{1,3})?[a-z]$`)
)

func checkProject(project string) error {
	if !projectPattern.MatchString(project) {
		return invalidField("project", project, "Must be a project's ID.")
	}
	return nil
}

func checkZone(zone string) error {
	if !zonePattern.MatchString(zone) {
		return invalidField("zone", zone, "Unknown zone.")
	}
	return nil
}

func checkRegion(region string) error {
	if !regionPattern.MatchString(region) {
		return invalidField("region", region, "Unknown region.")
	}
	return nil
}

// regionOf returns the region of a zone, or a region itself.
func regionOf(location string) string {
	if strings.Count(location, "-") == 2 {
		return location[:strings.LastIndex(location, "-")]
	}
	return location
}

// knownRegions, in order, are those that lists show. Any other well-formed name
// exists too.
var knownRegions = strings.Fields(`africa-south1 asia-east1 asia-east2 asia-northeast1 asia-northeast2
	asia-northeast3 asia-south1 asia-south2 asia-southeast1 asia-southeast2 australia-southeast1
	australia-southeast2 europe-central2 europe-north1 europe-north2 europe-southwest1 europe-west1
	europe-west10 europe-west12 europe-west2 europe-west3 europe-west4 europe-west6 europe-west8
	europe-west9 me-central1 me-central2 me-west1 northamerica-northeast1 northamerica-northeast2
	northamerica-south1 southamerica-east1 southamerica-west1 us-central1 us-east1 us-east4 us-east5
	us-south1 us-west1 us-west2 us-west3 us-west4`)

func zonesOf(regions ...string) (zones []string) {
	for _, region := range regions {
		zones = append(zones, region+"-a", region+"-b", region+"-c")
	}
	return zones
}

// newID returns a 19-digit ID, which a float64 cannot hold exactly.
func newID() uint64 { return 1e18 + rand.Uint64N(8e18) }

// stableID returns the ID of something that is never stored.
func stableID(key string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(key))
	return 1e18 + h.Sum64()%8e18
}

func projectNumber(project string) uint64 { return 1e11 + stableID(project)%9e11 }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
