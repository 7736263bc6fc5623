package cloud

import (
	"cmp"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	computePageSize = 500
	// partialSince is the API version from which an aggregated list leaves out
	// what it cannot reach, unasked.
	partialSince = "2026-09-01"
)

// A listed is a resource on a page.
type listed struct {
	scope string
	value protoreflect.Value
}

// allowsPartial reports whether the caller takes a list with zones missing.
func (q *call) allowsPartial() (bool, error) {
	if cmp.Or(q.Header.Get("X-Goog-Api-Version"), q.query.Get("$apiVersion")) < partialSince {
		return q.flag("returnPartialSuccess")
	}
	if q.query.Has("returnPartialSuccess") {
		return false, invalid("The parameter returnPartialSuccess does not exist from API version %s on.", partialSince)
	}
	return true, nil
}

// readPage returns one page of items, and the reply without them.
func (col collection) readPage(q *call, r ref, envelope proto.Message, kindSuffix string) (protoreflect.Message, []listed, error) {
	if _, err := q.allowsPartial(); err != nil {
		return nil, nil, err
	}
	switch order := q.query.Get("orderBy"); {
	case order != "" && q.query.Get("filter") != "" && r.scope != "":
		return nil, nil, invalid("Specifying both a list filter and sort order is not currently supported.")
	case order != "" && order != "name":
		return nil, nil, notModelled("ordering by " + order)
	}
	itemType := fieldNamed(col.list.ProtoReflect().Descriptor(), "items").Message()
	matches, err := parseFilter(q.query.Get("filter"), func(m mask) error { return m.checkMessage(itemType) })
	if err != nil {
		return nil, nil, err
	}
	items, next, err := page(q, "maxResults", computePageSize, col.keys(r), func(key string) (listed, bool) {
		at := refOf(key)
		if slices.Contains(q.harm.unreachable, at.location()) {
			return listed{}, false
		}
		m := col.load(at)
		if q.harm.hides(m) || !matches(func(path []string) []string { return messageValues(m.ProtoReflect(), path) }) {
			return listed{}, false
		}
		return listed{at.scope, protoreflect.ValueOfMessage(m.ProtoReflect())}, true
	})
	if err != nil {
		return nil, nil, err
	}
	id := strings.TrimPrefix(q.URL.Path, "/compute/v1/")
	fields := map[string]any{"kind": "compute#" + col.kind + kindSuffix, "id": id, "selfLink": linkBase + id}
	if next != "" {
		fields["nextPageToken"] = next
	}
	reply := envelope.ProtoReflect().New()
	setFields(reply, fields)
	return reply, items, nil
}

func mutable(m protoreflect.Message, name string) protoreflect.Value {
	return m.Mutable(fieldNamed(m.Descriptor(), name))
}

func (col collection) serveList(q *call, r ref) (any, error) {
	reply, items, err := col.readPage(q, r, col.list, "List")
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		mutable(reply, "items").List().Append(item.value)
	}
	return reply.Interface(), nil
}

func (col collection) serveAggregated(q *call, r ref) (any, error) {
	reply, items, err := col.readPage(q, r, col.aggregated, "AggregatedList")
	if err != nil {
		return nil, err
	}
	scopes := mutable(reply, "items").Map()
	scoped := func(scope string) protoreflect.Message {
		return scopes.Mutable(protoreflect.ValueOfString(scope).MapKey()).Message()
	}
	warn := func(scope, code, message string) {
		setFields(scoped(scope), map[string]any{"warning": (&computepb.Warning{
			Code: &code, Message: &message, Data: []*computepb.Data{{Key: new("scope"), Value: &scope}},
		}).ProtoReflect()})
	}
	for _, item := range items {
		mutable(scoped(item.scope), col.name).List().Append(item.value)
	}
	// Google lists the scopes that have nothing too, each with a warning.
	if !q.terse {
		for _, scope := range knownScopes(col.levels) {
			if !scopes.Has(protoreflect.ValueOfString(scope).MapKey()) {
				warn(scope, "NO_RESULTS_ON_PAGE", "There are no results for scope '"+scope+"' on this page.")
			}
		}
	}
	if !slices.Contains(col.levels, zonal) {
		return reply.Interface(), nil
	}
	for _, zone := range q.harm.unreachable {
		if partial, _ := q.allowsPartial(); !partial {
			return nil, zoneDown(zone)
		}
		warn("zones/"+zone, "UNREACHABLE", "The scope 'zones/"+zone+"' could not be reached.")
		mutable(reply, "unreachables").List().Append(protoreflect.ValueOfString("zones/" + zone))
	}
	return reply.Interface(), nil
}

func knownScopes(levels []string) (scopes []string) {
	for _, level := range levels {
		locations := map[string][]string{regional: knownRegions, zonal: zonesOf(knownRegions...)}[level]
		for _, location := range locations {
			scopes = append(scopes, level+"/"+location)
		}
	}
	return scopes
}
