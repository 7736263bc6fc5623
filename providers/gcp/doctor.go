package gcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"cloud.google.com/go/auth"
	"google.golang.org/api/cloudresourcemanager/v3"
	"google.golang.org/api/serviceusage/v1"
	"google.golang.org/api/storage/v1"

	"github.com/muster-hpc/muster/schema"
)

// A Check is one thing that must be so before muster can manage a fleet.
type Check struct {
	// Name is "credentials", "apis", "permissions", "store" or "hosts".
	Name string `json:"name"`
	// Subject is a project, a store or a cluster.
	Subject string `json:"subject"`
	// OK is false too when it could not be checked.
	OK      bool   `json:"ok"`
	Message string `json:"message"`
	// Mend holds the shell commands that put it right.
	Mend []string `json:"mend"`
}

func (c Check) passed(format string, args ...any) Check {
	c.OK, c.Message, c.Mend = true, fmt.Sprintf(format, args...), []string{}
	return c
}

func (c Check) failed(message string, mend ...string) Check {
	c.Message, c.Mend = message, append([]string{}, mend...)
	return c
}

// Diagnose checks the credentials, each project's APIs and permissions, and the
// store's bucket. It changes nothing.
func (p *Provider) Diagnose(ctx context.Context, fleet schema.Fleet) []Check {
	projects := map[string][]schema.Cluster{}
	for _, c := range fleet.Clusters {
		projects[c.GCP.Project] = append(projects[c.GCP.Project], c)
	}
	var checks []Check
	var failures []error
	note := func(c Check, err error) { checks, failures = append(checks, c), append(failures, err) }
	for _, project := range slices.Sorted(maps.Keys(projects)) {
		apis, roles := needsOf(projects[project])
		note(p.checkAPIs(ctx, project, apis))
		note(p.checkPermissions(ctx, project, roles))
	}
	if bucket, ok := storeBucket(fleet); ok {
		note(p.checkStore(ctx, fleet, bucket))
	} else {
		checks = append(checks, Check{Name: "store", Subject: fleet.Store}.passed("it is a directory, so only this computer has the journal"))
	}

	credentials := Check{Name: "credentials"}
	for _, err := range failures {
		if hasStatus(err, http.StatusUnauthorized) || errors.Is(err, errNoCredentials) || tokenRefused(err) {
			return []Check{credentials.failed(explain(err).Error(), "gcloud auth application-default login")}
		}
	}
	answered := slices.ContainsFunc(failures, func(err error) bool {
		_, replied := errors.AsType[failure](explain(err))
		return err == nil || replied
	})
	switch {
	case p.sandbox != "":
		credentials = credentials.passed("the sandbox needs none")
	case answered:
		credentials = credentials.passed("Google accepts them")
	default:
		credentials = credentials.failed("no call was answered, so they could not be checked")
	}
	return append([]Check{credentials}, checks...)
}

func tokenRefused(err error) bool {
	_, refused := errors.AsType[*auth.Error](err)
	return refused
}

// unchecked explains a call that failed, to an API that only this check needs.
func (c Check) unchecked(err error, api string) Check {
	if apiDisabled(err) {
		return c.failed("could not be checked: "+explain(err).Error(), fmt.Sprintf("gcloud services enable %s.googleapis.com --project %s", api, c.Subject))
	}
	return c.failed("could not be checked: "+explain(err).Error(), "gcloud projects describe "+c.Subject)
}

func (p *Provider) checkAPIs(ctx context.Context, project string, apis []string) (Check, error) {
	check := Check{Name: "apis", Subject: project}
	usage, err := serviceusage.NewService(ctx, p.options...)
	if err != nil {
		return check.failed(err.Error()), err
	}
	var names []string
	for _, api := range apis {
		names = append(names, "projects/"+project+"/services/"+api)
	}
	reply, err := usage.Services.BatchGet("projects/" + project).Names(names...).Fields("services(name,state)").Context(ctx).Do()
	if err != nil {
		return check.unchecked(err, "serviceusage"), err
	}
	off := slices.Clone(apis)
	for _, service := range reply.Services {
		off = slices.DeleteFunc(off, func(api string) bool { return service.State == "ENABLED" && api == last(service.Name) })
	}
	if len(off) > 0 {
		return check.failed("not enabled: "+strings.Join(off, ", "), fmt.Sprintf("gcloud services enable %s --project %s", strings.Join(off, " "), project)), nil
	}
	return check.passed("all %d are enabled", len(apis)), nil
}

func (p *Provider) checkPermissions(ctx context.Context, project string, roles map[string]string) (Check, error) {
	check := Check{Name: "permissions", Subject: project}
	manager, err := cloudresourcemanager.NewService(ctx, p.options...)
	if err != nil {
		return check.failed(err.Error()), err
	}
	var missing, mend []string
	for batch := range slices.Chunk(slices.Sorted(maps.Keys(roles)), 100) {
		reply, err := manager.Projects.TestIamPermissions("projects/"+project, &cloudresourcemanager.TestIamPermissionsRequest{Permissions: batch}).Context(ctx).Do()
		if err != nil {
			return check.unchecked(err, "cloudresourcemanager"), err
		}
		for _, permission := range batch {
			if !slices.Contains(reply.Permissions, permission) {
				missing = append(missing, permission)
				mend = append(mend, fmt.Sprintf(`gcloud projects add-iam-policy-binding %s --member "user:$(gcloud config get-value account)" --role %s`, project, roles[permission]))
			}
		}
	}
	if slices.Sort(mend); len(missing) > 0 {
		return check.failed("not granted on the project: "+strings.Join(missing, ", "), slices.Compact(mend)...), nil
	}
	return check.passed("all %d are granted", len(roles)), nil
}

func storeBucket(fleet schema.Fleet) (string, bool) {
	path, ok := strings.CutPrefix(fleet.Store, "gs://")
	bucket, _, _ := strings.Cut(path, "/")
	return bucket, ok
}

func (p *Provider) checkStore(ctx context.Context, fleet schema.Fleet, bucket string) (Check, error) {
	check := Check{Name: "store", Subject: fleet.Store}
	found, err := p.storage.Buckets.Get(bucket).Fields("versioning").Context(ctx).Do()
	switch {
	case hasStatus(err, http.StatusNotFound):
		return check.failed("the bucket does not exist", "muster init --create-store"), err
	case err != nil:
		return check.failed("could not be checked: "+explain(err).Error(),
			fmt.Sprintf(`gcloud storage buckets add-iam-policy-binding gs://%s --member "user:$(gcloud config get-value account)" --role roles/storage.admin`, bucket)), err
	case found.Versioning == nil || !found.Versioning.Enabled:
		return check.failed("the bucket keeps no versions, so a record that is overwritten or deleted is lost", "gcloud storage buckets update gs://"+bucket+" --versioning"), nil
	}
	return check.passed("the bucket keeps versions"), nil
}

// CreateStore makes the fleet's bucket, versioned and private, in a place. It
// reports false, and changes nothing, if the project has it already.
func (p *Provider) CreateStore(ctx context.Context, fleet schema.Fleet, place schema.GCP) (made bool, err error) {
	bucket, ok := storeBucket(fleet)
	if !ok {
		return false, fmt.Errorf(`the store %s is no bucket; set fleet: store: "gs://BUCKET" first`, fleet.Store)
	}
	_, err = p.storage.Buckets.Insert(place.Project, &storage.Bucket{
		Name: bucket, Location: place.Region(), Versioning: &storage.BucketVersioning{Enabled: true},
		IamConfiguration: &storage.BucketIamConfiguration{
			UniformBucketLevelAccess: &storage.BucketIamConfigurationUniformBucketLevelAccess{Enabled: true},
			PublicAccessPrevention:   "enforced",
		},
	}).Context(ctx).Do()
	if made = err == nil; hasStatus(err, http.StatusConflict) {
		var own *storage.Buckets
		own, err = p.storage.Buckets.List(place.Project).Prefix(bucket).Context(ctx).Do()
		if err == nil && !slices.ContainsFunc(own.Items, func(b *storage.Bucket) bool { return b.Name == bucket }) {
			err = errors.New("another project has that name; choose another in fleet.store")
		}
	}
	if err != nil {
		return false, fmt.Errorf("create bucket %s in project %s: %w", bucket, place.Project, explain(err))
	}
	return made, nil
}
