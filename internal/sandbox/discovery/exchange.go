package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/sandbox/capture"
)

// Check returns what is wrong with a request and its reply.
func Check(e capture.Exchange) []Violation {
	c, err := resolve(e)
	if err != nil {
		return []Violation{{"route", err.Error()}}
	}
	c.checkQuery()
	c.checkRequest()
	c.checkReply()
	return c.violations
}

// CheckReply returns what is wrong with a reply. A refusal is a fair answer to a
// route that does not exist.
func CheckReply(e capture.Exchange) []Violation {
	c, err := resolve(e)
	if err != nil && e.Status != 0 && e.Status < http.StatusBadRequest {
		return []Violation{{"route", err.Error()}}
	}
	c.checkReply()
	return c.violations
}

// A call is an exchange with its method's description.
type call struct {
	capture.Exchange
	api   *api
	route route
	query url.Values
	violations
}

func resolve(e capture.Exchange) (c *call, err error) {
	c = &call{Exchange: e}
	if e.Service == "" {
		return c, errors.New("the sandbox does not serve it")
	}
	path, query, _ := strings.Cut(e.URI, "?")
	if c.query, err = url.ParseQuery(query); err != nil {
		return c, err
	}
	if c.api, err = describe(e.Service, path); err != nil {
		return c, err
	}
	method := e.Method
	if c.query.Has("upload_id") {
		// A resumable upload goes on at a URL of the server's choosing.
		method = http.MethodPost
		c.query.Del("upload_id")
	}
	var found bool
	if c.route, found = c.api.find(method, path); !found {
		return c, fmt.Errorf("%s has no such method", e.Service)
	}
	return c, nil
}

func (c *call) checkQuery() {
	for name, values := range c.query {
		where := "query." + name
		parameter := cmp.Or(c.route.Parameters[name], c.api.Parameters[name])
		switch {
		case parameter == nil || parameter.Location == "path":
			c.add(where, "%s has no such parameter", c.route.ID)
			continue
		case len(values) > 1 && !parameter.Repeated:
			c.add(where, "is given %d times", len(values))
		}
		for _, value := range values {
			if problem := parameter.checkText(value); problem != "" && !slices.Contains(parameter.numbers, value) {
				c.add(where, "%s", problem)
			}
		}
	}
	for name, parameter := range c.route.Parameters {
		if parameter.Required && parameter.Location == "query" && !c.query.Has(name) {
			c.add("query."+name, "is required")
		}
	}
	if c.query.Get("alt") == "media" && !c.route.SupportsMediaDownload {
		c.add("query.alt", "%s has no media", c.route.ID)
	}
	if c.query.Has("uploadType") != c.route.upload {
		c.add("query.uploadType", "belongs on an upload's path, and only there")
	}
	for _, mask := range []string{c.FieldMask, c.query.Get("fields")} {
		c.checkMask(mask)
	}
}

// checkMask follows each path of a field mask, such as "items(name,disks/type)",
// through the reply's schema.
func (c *call) checkMask(mask string) {
	// nil stands for a place below which nothing can be checked.
	parents, at := []*schema{c.route.Response}, c.route.Response
	for mask != "" {
		end := strings.IndexAny(mask+",", ",()/.")
		if name := strings.TrimSpace(mask[:end]); name != "" && at != nil {
			at = c.member(at, name)
		}
		switch (mask + ",")[end] {
		case '(':
			parents = append(parents, at)
		case ')':
			parents = parents[:max(1, len(parents)-1)]
		case ',':
			at = parents[len(parents)-1]
		}
		mask = mask[min(end+1, len(mask)):]
	}
}

func (c *call) member(s *schema, name string) *schema {
	for s = c.api.follow(s); s.Items != nil; {
		s = c.api.follow(s.Items)
	}
	member := cmp.Or(s.Properties[name], s.AdditionalProperties)
	if member == nil && name != "*" && s.Type != "any" {
		c.add("mask", "the reply has no field %q there", name)
	}
	return member
}

func (c *call) checkRequest() {
	switch {
	case c.Request == "":
	case c.route.Request == nil:
		c.add("request", "%s takes no body", c.route.ID)
	default:
		c.checkBody("request", c.Request, c.route.Request)
	}
}

func (c *call) checkReply() {
	switch {
	case c.Status == 0, c.Status == http.StatusNotModified, c.Status == http.StatusPermanentRedirect:
	case c.Status >= http.StatusBadRequest:
		c.checkBody("reply", c.Reply, errorReply)
	case c.query.Get("alt") == "media":
	case c.route.Response != nil:
		c.checkBody("reply", c.Reply, c.route.Response)
	case c.Reply != "":
		c.add("reply", "%s returns no body", c.route.ID)
	}
}

// errorReply is in no document. It is the shape that googleapi.Error reads, with
// the status of https://google.aip.dev/193.
var errorReply = func() *schema {
	text := &schema{Type: "string"}
	object := func(properties map[string]*schema) *schema { return &schema{Type: "object", Properties: properties} }
	return object(map[string]*schema{"error": object(map[string]*schema{
		"code": {Type: "integer", Format: "int32"}, "message": text,
		"status": {Type: "string", Enum: strings.Fields(`CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND
			ALREADY_EXISTS PERMISSION_DENIED UNAUTHENTICATED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE
			UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS`)},
		"details": {Type: "array", Items: &schema{Type: "any"}},
		"errors": {Type: "array", Items: object(map[string]*schema{
			"domain": text, "reason": text, "message": text, "location": text, "locationType": text,
		})},
	})})
}()
