package cloud

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"strings"

	storage "google.golang.org/api/storage/v1"

	"github.com/muster-hpc/muster/internal/lazyre"
	"github.com/muster-hpc/muster/internal/sandbox/control"
)

const storageBase = "https://www.googleapis.com/storage/v1/"

// A bucket is keyed by its name, which no other project can use.
type bucket struct {
	Project string
	Bucket  *storage.Bucket
	Policy  *storage.Policy
}

func (b *bucket) versioned() bool { return b.Bucket.Versioning != nil && b.Bucket.Versioning.Enabled }

func (c *Cloud) routeStorage() {
	add := func(pattern string, handle func(*call) (any, error), query ...string) {
		c.add(route{service: storageService, pattern: pattern, query: append(query, "userProject"), handle: handle})
	}
	const (
		buckets     = " /storage/v1/b"
		match       = "ifMetagenerationMatch"
		projection  = "projection"
		objectsPath = "/storage/v1/b/{bucket}/o"
	)
	add("POST"+buckets, c.insertBucket, "project", "enableObjectRetention", projection)
	add("GET"+buckets, c.listBuckets, "project", "prefix", "maxResults", "pageToken", projection)
	add("GET"+buckets+"/{bucket}", c.getBucket, match, projection)
	add("PATCH"+buckets+"/{bucket}", c.patchBucket, match, projection)
	add("DELETE"+buckets+"/{bucket}", c.deleteBucket, match)
	add("GET"+buckets+"/{bucket}/iam", c.getPolicy, "optionsRequestedPolicyVersion")
	add("PUT"+buckets+"/{bucket}/iam", c.setPolicy)

	add("GET "+objectsPath, c.listObjects, "prefix", "delimiter", "startOffset", "endOffset", "versions", "maxResults", "pageToken", projection)
	for _, prefix := range []string{"", "/download"} {
		add("GET "+prefix+objectsPath+"/{object}", c.getObject, "generation", "ifGenerationMatch", "ifGenerationNotMatch", match, projection)
	}
	add("DELETE "+objectsPath+"/{object}", c.deleteObject, "generation", "ifGenerationMatch", match)
	for _, method := range []string{http.MethodPost, http.MethodPut} {
		c.add(route{
			service: storageService, pattern: method + " /upload" + objectsPath, unlocked: true, handle: c.serveUpload,
			query: []string{"uploadType", "upload_id", "name", "ifGenerationMatch", match, projection, "userProject"},
		})
	}
}

// findBucket returns the call's bucket, if the caller has a permission on it or
// on one of its objects.
func (c *Cloud) findBucket(q *call, permission, object string) (*bucket, error) {
	b := c.buckets.get(q.PathValue("bucket"))
	if b == nil {
		return nil, refuse(http.StatusNotFound, "notFound", "The specified bucket does not exist.")
	}
	return b, q.authorize(b, permission, object)
}

// matchBucket is findBucket for a call that may have a precondition.
func (c *Cloud) matchBucket(q *call, permission string) (*bucket, error) {
	b, err := c.findBucket(q, permission, "")
	if err != nil {
		return nil, err
	}
	return b, q.precondition("ifMetagenerationMatch", b.Bucket.Metageneration)
}

func (q *call) precondition(name string, current int64) error {
	want, given, err := q.number(name)
	if given && want != current {
		return conditionNotMet("At least one of the pre-conditions you specified did not hold.")
	}
	return err
}

var bucketNamePattern = lazyre.New(`^[a-z0-9][-_.a-z0-9]{1,61}[a-z0-9]$`)

func checkBucketName(name string) error {
	_, notAddress := netip.ParseAddr(name)
	if !bucketNamePattern.MatchString(name) || notAddress == nil || strings.HasPrefix(name, "goog") || strings.Contains(name, "google") {
		return invalid("Invalid bucket name: '%s'", name)
	}
	return nil
}

func (q *call) storageProject(permission string) (string, error) {
	if !q.query.Has("project") {
		return "", required("project")
	}
	return q.query.Get("project"), cmp.Or(checkProject(q.query.Get("project")), q.authorize(nil, permission, ""))
}

func (c *Cloud) insertBucket(q *call) (any, error) {
	b := &storage.Bucket{}
	project, err := q.storageProject("storage.buckets.create")
	if err := cmp.Or(err, decodeJSON(q.body, b)); err != nil {
		return nil, err
	}
	if retain, err := q.flag("enableObjectRetention"); retain || err != nil {
		return nil, cmp.Or[error](err, notModelled("object retention"))
	}
	return c.makeBucket(project, b)
}

func (c *Cloud) addBucket(request control.Bucket) error {
	if err := checkProject(request.Project); err != nil {
		return err
	}
	if b := c.buckets.get(request.Name); b != nil && b.Project == request.Project && b.versioned() {
		return nil
	}
	_, err := c.makeBucket(request.Project, &storage.Bucket{Name: request.Name, Versioning: &storage.BucketVersioning{Enabled: true}})
	return err
}

func (c *Cloud) makeBucket(project string, b *storage.Bucket) (any, error) {
	if err := cmp.Or(checkBucketName(b.Name), completeBucket(b)); err != nil {
		return nil, err
	}
	if other := c.buckets.get(b.Name); other != nil && other.Project == project {
		return nil, refuse(http.StatusConflict, "conflict", "Your previous request to create the named bucket succeeded and you already own it.")
	} else if other != nil {
		return nil, refuse(http.StatusConflict, "conflict", "The requested bucket name is not available. The bucket namespace is shared by all users of the system.")
	}
	b.Kind, b.Id, b.SelfLink, b.ProjectNumber = "storage#bucket", b.Name, storageBase+"b/"+b.Name, projectNumber(project)
	b.TimeCreated, b.Generation, b.Metageneration = utcTime(c.opts.Now()), c.nextGeneration(), 0
	c.storeBucket(bucket{Project: project, Bucket: b, Policy: newPolicy(project, b.Name)})
	return b, nil
}

// storeBucket stores the next metageneration. b.Bucket must be the caller's own.
func (c *Cloud) storeBucket(b bucket) {
	b.Bucket.Metageneration++
	b.Bucket.Updated, b.Bucket.Etag = utcTime(c.opts.Now()), *freshFingerprint()
	c.buckets.put(b.Bucket.Name, &b)
}

// completeBucket checks a bucket's settings and fills in their defaults.
func completeBucket(b *storage.Bucket) error {
	b.Location, b.LocationType = strings.ToUpper(cmp.Or(b.Location, "US")), "region"
	switch b.Location {
	case "US", "EU", "ASIA":
		b.LocationType = "multi-region"
	default:
		if checkRegion(strings.ToLower(b.Location)) != nil {
			return invalid("The specified location constraint is not valid: %s.", b.Location)
		}
	}
	if b.RetentionPolicy != nil || len(b.Acl)+len(b.DefaultObjectAcl) > 0 {
		return notModelled("retention policies and access control lists")
	}
	b.StorageClass = cmp.Or(b.StorageClass, "STANDARD")
	b.SoftDeletePolicy = cmp.Or(b.SoftDeletePolicy, &storage.BucketSoftDeletePolicy{RetentionDurationSeconds: 7 * 24 * 60 * 60})
	b.IamConfiguration = cmp.Or(b.IamConfiguration, &storage.BucketIamConfiguration{})
	access := b.IamConfiguration
	access.UniformBucketLevelAccess = cmp.Or(access.UniformBucketLevelAccess, &storage.BucketIamConfigurationUniformBucketLevelAccess{})
	access.BucketPolicyOnly = &storage.BucketIamConfigurationBucketPolicyOnly{Enabled: access.UniformBucketLevelAccess.Enabled}
	access.PublicAccessPrevention = cmp.Or(access.PublicAccessPrevention, "inherited")
	return cmp.Or(checkLabels(b.Labels),
		oneOf("storageClass", b.StorageClass, "STANDARD", "NEARLINE", "COLDLINE", "ARCHIVE"),
		oneOf("iamConfiguration.publicAccessPrevention", access.PublicAccessPrevention, "inherited", "enforced"))
}

func (c *Cloud) getBucket(q *call) (any, error) {
	b, err := c.matchBucket(q, "storage.buckets.get")
	if err != nil {
		return nil, err
	}
	return b.Bucket, nil
}

func (c *Cloud) listBuckets(q *call) (any, error) {
	project, err := q.storageProject("storage.buckets.list")
	if err != nil {
		return nil, err
	}
	items, next, err := page(q, "maxResults", storagePageSize, c.buckets.keys(q.query.Get("prefix")), func(name string) (*storage.Bucket, bool) {
		b := c.buckets.get(name)
		return b.Bucket, b.Project == project
	})
	return &storage.Buckets{Kind: "storage#buckets", Items: items, NextPageToken: next}, err
}

func (c *Cloud) patchBucket(q *call) (any, error) {
	b, err := c.matchBucket(q, "storage.buckets.update")
	if err != nil {
		return nil, err
	}
	old, patched := b.Bucket, &storage.Bucket{}
	body, err := json.Marshal(old)
	if err != nil {
		return nil, err
	}
	if body, err = mergePatch(body, q.body); err != nil {
		return nil, err
	}
	if err := cmp.Or(decodeJSON(body, patched), completeBucket(patched)); err != nil {
		return nil, err
	}
	if patched.Name != old.Name || patched.Location != old.Location {
		return nil, invalid("A bucket's name and location cannot be changed.")
	}
	if err := checkPolicyFits(b.Policy, patched); err != nil {
		return nil, err
	}
	patched.Kind, patched.Id, patched.SelfLink, patched.ProjectNumber = old.Kind, old.Id, old.SelfLink, old.ProjectNumber
	patched.TimeCreated, patched.Generation, patched.Metageneration = old.TimeCreated, old.Generation, old.Metageneration
	c.storeBucket(bucket{Project: b.Project, Bucket: patched, Policy: b.Policy})
	return patched, nil
}

func (c *Cloud) deleteBucket(q *call) (any, error) {
	b, err := c.matchBucket(q, "storage.buckets.delete")
	if err != nil {
		return nil, err
	}
	if len(c.objects.keys(b.Bucket.Name+"/")) > 0 {
		return nil, refuse(http.StatusConflict, "conflict", "The bucket you tried to delete is not empty.")
	}
	c.buckets.put(b.Bucket.Name, nil)
	return nil, nil
}
