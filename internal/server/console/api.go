package console

import (
	"context"
	"net/http"
	"path"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
)

const (
	apiRoot  = "/api/v1"
	specPath = "/openapi"
)

func (c *Console) routeAPI(mux *http.ServeMux) huma.API {
	huma.DefaultArrayNullable = false
	api := humago.NewWithPrefix(mux, apiRoot, huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info: &huma.Info{Title: "muster", Version: "1", Description: "The data and the actions of muster's console. " +
				"Each operation's x-role is the least that may call it. Later releases may add fields and values."},
			Servers:  []*huma.Server{{URL: apiRoot}},
			Security: []map[string][]string{{"bearer": {}}},
			Components: &huma.Components{
				Schemas: huma.NewMapRegistry("#/components/schemas/", schemaName),
				SecuritySchemes: map[string]*huma.SecurityScheme{"bearer": {
					Type: "http", Scheme: "bearer", Description: "The token that serve prints or, with OIDC, an ID token for the console's client.",
				}},
			},
		},
		OpenAPIPath: specPath, Formats: huma.DefaultFormats, DefaultFormat: "application/json", RejectUnknownQueryParameters: true,
	})
	api.UseMiddleware(c.authorize(api))
	for _, route := range []func(huma.API){c.routeFleet, c.routeCluster, c.routeNodes, c.routeJobs, c.routeReadings, c.routeChanges, c.routeRequests, c.routeEdits} {
		route(api)
	}
	// Unknown fields are refused in what is sent, and must be allowed in what comes back.
	for name, s := range api.OpenAPI().Components.Schemas.Map() {
		if s.AdditionalProperties == false && !strings.HasSuffix(name, "Input") {
			s.AdditionalProperties = nil
		}
	}
	return api
}

// schemaName tells apart the types of one name, such as plan.Change and edit.Change.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name := huma.DefaultSchemaNamer(t, hint)
	if from := path.Base(t.PkgPath()); from == "edit" || from == "schema" {
		return map[string]string{"edit": "Edit", "schema": "Config"}[from] + name
	}
	return name
}

// authorize runs before a request's body is read.
func (c *Console) authorize(api huma.API) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		op, v := ctx.Operation(), visitorOf(ctx.Context())
		needed, stated := op.Extensions["x-role"].(role)
		if !stated {
			needed = admin
		}
		switch why := v.lacks(needed); {
		case why != "" && c.board.Load().Fleet.Name == "":
			_ = huma.WriteErr(api, ctx, http.StatusServiceUnavailable, "the fleet's config, which gives the roles, has not been read yet")
		case why != "":
			if op.Method != http.MethodGet {
				c.Log.Warn("refused an action", "person", v.String(), "action", op.OperationID, "cluster", ctx.Param("cluster"), "reason", why)
			}
			_ = huma.WriteErr(api, ctx, http.StatusForbidden, why)
		case op.Method != http.MethodGet && !c.limits.allow(v.person):
			ctx.SetHeader("Retry-After", "1")
			_ = huma.WriteErr(api, ctx, http.StatusTooManyRequests, "that is too many actions at once; wait a second")
		default:
			next(ctx)
		}
	}
}

type reply[T any] struct{ Body T }

func register[In, Out any](api huma.API, op huma.Operation, needed role, handle func(context.Context, *In) (Out, error)) {
	op.Extensions = map[string]any{"x-role": needed}
	huma.Register(api, op, func(ctx context.Context, in *In) (*reply[Out], error) {
		out, err := handle(ctx, in)
		return &reply[Out]{out}, err
	})
}

// read registers an operation that a viewer may call.
func read[In, Out any](api huma.API, id, route, summary string, handle func(context.Context, *In) (Out, error)) {
	register(api, huma.Operation{OperationID: id, Method: http.MethodGet, Path: route, Summary: summary}, viewer, handle)
}

// InCluster is the part of a path that names a cluster. Like the other parameters
// that are embedded, it is exported so that the router can fill it in.
type InCluster struct {
	Cluster string `path:"cluster"`
}

// Paging selects a part of a list.
type Paging struct {
	Offset int `query:"offset" minimum:"0"`
	Limit  int `query:"limit" minimum:"1" maximum:"1000" default:"50"`
}

func page[T any](list []T, p Paging) []T {
	list = list[min(p.Offset, len(list)):]
	return list[:min(p.Limit, len(list))]
}

// A subject is a cluster, with the board that it is on.
type subject struct {
	*cluster
	board *board
}

func (c *Console) find(name string) (subject, error) {
	b := c.look()
	switch {
	case b.clusters[name] != nil:
		return subject{b.clusters[name], b}, nil
	case b.seen.IsZero() && b.failure != "":
		return subject{}, huma.Error503ServiceUnavailable("the clusters cannot be read: " + b.failure)
	case b.seen.IsZero():
		return subject{}, huma.Error503ServiceUnavailable("the clusters have not been read yet")
	}
	return subject{}, huma.Error404NotFound("the fleet has no cluster " + name)
}

// Waiting lets a script wait for what a page would draw later.
type Waiting struct {
	Wait bool `query:"wait" doc:"Wait for what is asked of the head or the store, in place of returning what was last read."`
}

func listed[T any](list []T) []T { return append([]T{}, list...) }

func mapped[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return m
}

// matches reports whether each word of a search is in one of the texts.
func matches(words []string, texts ...string) bool {
	if len(words) == 0 {
		return true
	}
	all := strings.ToLower(strings.Join(texts, " "))
	for _, word := range words {
		if !strings.Contains(all, word) {
			return false
		}
	}
	return true
}

func words(search string) []string { return strings.Fields(strings.ToLower(search)) }
