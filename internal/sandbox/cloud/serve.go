package cloud

import (
	"cmp"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

const (
	computeService = "compute"
	storageService = "storage"
	iamService     = "iam"
	fileService    = "file"
	quotasService  = "cloudquotas"
	// controlService is not Google's: its calls are neither counted nor faulted.
	controlService = "sandbox"

	jsonType = "application/json; charset=UTF-8"
	// maxBody bounds every request but an upload.
	maxBody = 8 << 20
)

// A route is one method of an API.
type route struct {
	service string
	// pattern is in the form of http.ServeMux.
	pattern string
	// query lists the parameters it takes besides the standard ones.
	query []string
	// operation is set when it starts an operation.
	operation bool
	// unlocked is set when handle reads the body and takes the lock by itself.
	unlocked bool
	// handle returns a value to render, an http.HandlerFunc that writes the
	// reply, a later, or nil for no content.
	handle func(*call) (any, error)
}

// A later is the part of a handler that must not hold the lock. It is always
// called.
type later func() (any, error)

// A call is a request on its way through a route.
type call struct {
	*http.Request
	route *route
	query url.Values
	body  []byte
	mask  mask
	// guest is the machine that calls, or nil.
	guest *guest
	harm  harm
	// terse is Options.Terse.
	terse bool
}

func (q *call) writes() bool {
	return q.Method != http.MethodGet && q.Method != http.MethodHead &&
		!strings.HasSuffix(q.route.pattern, "/wait") && !strings.HasSuffix(q.route.pattern, "/listManagedInstances")
}

// flag reads a Boolean parameter, which gcloud capitalises.
func (q *call) flag(name string) (bool, error) {
	switch value := q.query.Get(name); strings.ToLower(value) {
	case "true":
		return true, nil
	case "false", "":
		return false, nil
	default:
		return false, invalidField(name, value, "Must be true or false.")
	}
}

// number reads an integer parameter, and reports whether it was given.
func (q *call) number(name string) (n int64, given bool, err error) {
	if !q.query.Has(name) {
		return 0, false, nil
	}
	if n, err = strconv.ParseInt(q.query.Get(name), 10, 64); err != nil {
		return 0, false, invalidField(name, q.query.Get(name), "Must be an integer.")
	}
	return n, true, nil
}

func (c *Cloud) add(rt route) {
	serve := func(w http.ResponseWriter, r *http.Request) {
		q := &call{Request: r, route: &rt, guest: guestOf(r.Context()), terse: c.opts.Terse}
		reply, err := c.answer(q)
		if q.harm.loseReply {
			w = cutConnection(w, rt.service)
		}
		if err == nil {
			err = q.reply(w, reply)
		}
		if err != nil {
			writeError(w, rt.service, err)
		}
	}
	if rt.service != controlService {
		serve = c.opts.Witness.Tap(rt.service, serve)
	}
	c.mux.HandleFunc(rt.pattern, serve)
}

func (c *Cloud) serveUnknown(w http.ResponseWriter, r *http.Request) {
	service := controlService
	for _, name := range []string{computeService, storageService} {
		if strings.Contains(r.URL.Path, "/"+name+"/") {
			service = name
		}
	}
	writeError(w, service, refuse(http.StatusNotFound, "notFound", "The sandbox has no route %s %s.", r.Method, r.URL.EscapedPath()))
}

func (c *Cloud) answer(q *call) (reply any, err error) {
	if !q.route.unlocked {
		if q.body, err = readBody(q.Body); err != nil {
			return nil, err
		}
	}
	if q.route.service != controlService {
		if err := c.intercept(q); err != nil {
			return nil, err
		}
		if err := c.checkEnabled(q); err != nil {
			return nil, err
		}
	}
	if q.guest != nil {
		if err := c.locked(func() error { return c.authenticate(q) }); err != nil {
			return nil, err
		}
	}
	if err := q.parseQuery(); err != nil {
		return nil, err
	}
	if q.route.unlocked {
		return q.route.handle(q)
	}
	err = c.locked(func() error {
		reply, err = q.route.handle(q)
		return err
	})
	if rest, ok := reply.(later); ok {
		reply, laterErr := rest()
		return reply, cmp.Or(err, laterErr)
	}
	return reply, err
}

func readBody(r io.Reader) ([]byte, error) {
	if r == nil {
		return nil, nil
	}
	body, err := io.ReadAll(io.LimitReader(r, maxBody+1))
	if err != nil {
		return nil, invalid("The request's body could not be read: %v", err)
	}
	if len(body) > maxBody {
		return nil, invalid("Request payload size exceeds the limit: %d bytes.", maxBody)
	}
	return body, nil
}

var standardParameters = []string{"alt", "$alt", "fields", "$fields", "prettyPrint", "quotaUser", "userIp", "$.xgafv", "$apiVersion"}

func (q *call) parseQuery() (err error) {
	if q.query, err = url.ParseQuery(q.URL.RawQuery); err != nil {
		return invalid("The query is malformed: %v", err)
	}
	for name := range q.query {
		if !slices.Contains(standardParameters, name) && !slices.Contains(q.route.query, name) {
			return invalid("Invalid JSON payload received. Unknown name %q: Cannot bind query parameter.", name)
		}
	}
	switch alt := q.alt(); {
	case alt == "json", alt == "json;enum-encoding=int":
	case alt == "media" && strings.HasSuffix(q.route.pattern, "{object}"):
	default:
		return invalidField("alt", alt, "This method answers in JSON.")
	}
	fields := slices.Concat(q.query["fields"], q.query["$fields"], q.Header.Values("X-Goog-FieldMask"))
	if q.mask, err = parseMask(strings.Join(fields, ",")); err != nil {
		return err
	}
	if q.route.operation && q.route.service == computeService {
		return q.mask.checkMessage((*computepb.Operation)(nil).ProtoReflect().Descriptor())
	}
	return nil
}

func (q *call) alt() string { return cmp.Or(q.query.Get("alt"), q.query.Get("$alt"), "json") }

func (q *call) reply(w http.ResponseWriter, reply any) error {
	switch reply := reply.(type) {
	case nil:
		w.WriteHeader(http.StatusNoContent)
	case http.HandlerFunc:
		reply(w, q.Request)
	default:
		body, err := render(reply, q.mask, strings.HasSuffix(q.alt(), "=int"))
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", jsonType)
		_, _ = w.Write(body)
	}
	return nil
}
