package cloud

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/api/cloudresourcemanager/v3"
	"google.golang.org/api/serviceusage/v1"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

const (
	usageService   = "serviceusage"
	managerService = "cloudresourcemanager"
)

func (c *Cloud) routeProject() {
	c.add(route{service: usageService, pattern: "GET /v1/projects/{project}/services:batchGet", query: []string{"names"}, handle: c.getServices})
	c.add(route{service: managerService, pattern: "POST /v3/projects/{call}", handle: c.testPermissions})
}

func (c *Cloud) setAccess(a control.Access) error {
	if err := checkProject(a.Project); err != nil {
		return err
	}
	c.lacking.put(a.Project, &a)
	return nil
}

func (c *Cloud) lacks(project string) control.Access {
	return *cmp.Or(c.lacking.get(project), &control.Access{})
}

// checkEnabled refuses a call to an API that its project has not enabled.
func (c *Cloud) checkEnabled(q *call) error {
	called, _, _ := strings.Cut(q.PathValue("call"), ":")
	project, api := cmp.Or(q.PathValue("project"), called), q.route.service+".googleapis.com"
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.lacks(project).Disabled, api) {
		return nil
	}
	e := refuse(http.StatusForbidden, "accessNotConfigured", "The API %s has not been used in project %s before or it is disabled.", api, project)
	e.Cause = "SERVICE_DISABLED"
	return e
}

func (c *Cloud) getServices(q *call) (any, error) {
	const most = 30
	project, names := q.PathValue("project"), q.query["names"]
	if len(names) > most {
		return nil, invalid("A single request can get a maximum of %d services.", most)
	}
	reply, parent := &serviceusage.BatchGetServicesResponse{}, fmt.Sprint("projects/", stableID(project))
	for _, name := range names {
		api, ok := strings.CutPrefix(name, "projects/"+project+"/services/")
		if !ok {
			return nil, invalidField("names", name, "Must be a service of the parent.")
		}
		state := "ENABLED"
		if slices.Contains(c.lacks(project).Disabled, api) {
			state = "DISABLED"
		}
		// Google answers with the project's number.
		reply.Services = append(reply.Services, &serviceusage.GoogleApiServiceusageV1Service{Name: parent + "/services/" + api, Parent: parent, State: state})
	}
	return reply, checkProject(project)
}

func (c *Cloud) testPermissions(q *call) (any, error) {
	const most = 100
	project, ok := strings.CutSuffix(q.PathValue("call"), ":testIamPermissions")
	if !ok {
		return nil, notModelled("this method of Resource Manager")
	}
	var request cloudresourcemanager.TestIamPermissionsRequest
	if err := cmp.Or(checkProject(project), decodeJSON(q.body, &request)); err != nil {
		return nil, err
	}
	if len(request.Permissions) > most {
		return nil, invalid("At most %d permissions can be tested.", most)
	}
	reply := &cloudresourcemanager.TestIamPermissionsResponse{}
	for _, permission := range request.Permissions {
		if strings.Contains(permission, "*") || strings.Count(permission, ".") != 2 {
			return nil, invalid("Permission %s is not valid for this resource.", permission)
		}
		if !slices.Contains(c.lacks(project).Withheld, permission) {
			reply.Permissions = append(reply.Permissions, permission)
		}
	}
	return reply, nil
}
