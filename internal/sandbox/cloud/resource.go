package cloud

import (
	"bytes"
	"encoding/json"
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// A resource is a stored Compute resource: what Google would show, and what the
// cloud keeps to itself.
type resource struct {
	msg    proto.Message
	Claims claims `json:",omitzero"`
	// Identity is set on a machine that has a service account.
	Identity *identity `json:",omitempty"`
	// Broken is set on an image whose machines do not work.
	Broken string `json:",omitempty"`
	// Defects are those of a machine that outlast a boot.
	Defects []control.Defect `json:",omitempty"`
	// BackAt is when a machine under repair is mended.
	BackAt time.Time `json:",omitzero"`
	// BlockSize is how many machines each block of a dense reservation has. With
	// zero there is one block.
	BlockSize int64 `json:",omitempty"`
	// Offered is set on an automatic reservation once the machines that already
	// ran have had their chance of it.
	Offered bool `json:",omitempty"`
	// Members are a managed instance group's machines, by name.
	Members map[string]member `json:",omitempty"`
	// Job is set on an unfinished operation.
	Job *job `json:",omitempty"`
}

// MarshalBinary writes the message's type and the other fields, a line each,
// and then the message.
func (r *resource) MarshalBinary() ([]byte, error) {
	private, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	head := bytes.Join([][]byte{[]byte(proto.MessageName(r.msg)), private, nil}, []byte("\n"))
	return proto.MarshalOptions{}.MarshalAppend(head, r.msg)
}

// UnmarshalBinary reads what MarshalBinary wrote.
func (r *resource) UnmarshalBinary(data []byte) error {
	name, data, _ := bytes.Cut(data, []byte("\n"))
	private, data, _ := bytes.Cut(data, []byte("\n"))
	messageType, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(private, r); err != nil {
		return err
	}
	r.msg = messageType.New().Interface()
	return proto.Unmarshal(data, r.msg)
}

func (c *Cloud) stored(r ref) *resource     { return c.compute[r.collection].get(r.key()) }
func (c *Cloud) store(r ref, res *resource) { c.compute[r.collection].put(r.key(), res) }

// storedIfAny is stored for a ref whose collection may have no table.
func (c *Cloud) storedIfAny(r ref) *resource {
	if c.compute[r.collection] == nil {
		return nil
	}
	return c.stored(r)
}

// peek returns a stored message, which must not be changed, or nil.
func peek[M proto.Message](c *Cloud, r ref) (m M) {
	if res := c.stored(r); res != nil {
		m = res.msg.(M)
	}
	return m
}

// ready is peek for a resource that must exist and have no unfinished operation.
func ready[M proto.Message](c *Cloud, r ref) (m M, err error) {
	if c.stored(r) == nil {
		return m, notFound(r.key())
	}
	if c.busy[r.key()] != "" {
		return m, notReady(r.key())
	}
	return peek[M](c, r), nil
}

// follow is ready for a URL in a request about from.
func follow[M proto.Message](c *Cloud, from ref, field, url, collection string) (r ref, m M, err error) {
	if r, err = from.resolve(field, url, collection); err != nil {
		return r, m, err
	}
	m, err = ready[M](c, r)
	return r, m, err
}

// edit replaces a stored resource by a changed copy. change must replace the
// claims that it alters, since their maps and lists are shared.
func edit[M proto.Message](c *Cloud, r ref, change func(M, *resource)) {
	res := *c.stored(r)
	res.msg = shallowCopy(res.msg)
	change(res.msg.(M), &res)
	c.store(r, &res)
}

// shallowCopy returns a message whose own fields may be set. The messages, maps
// and lists in them are shared with m.
func shallowCopy[M proto.Message](m M) M {
	dst := m.ProtoReflect().New()
	for field, value := range m.ProtoReflect().Range {
		dst.Set(field, value)
	}
	return dst.Interface().(M)
}

// stamp sets the output fields that resources have in common, where m has them.
func stamp(m proto.Message, r ref, kind string, id uint64, created time.Time) {
	fields := map[string]any{
		"kind": "compute#" + kind, "id": id, "name": r.name, "selfLink": r.link(), "creationTimestamp": computeTime(created),
	}
	switch r.level() {
	case zonal:
		fields["zone"] = r.outermost().scopeLink()
	case regional:
		fields["region"] = r.scopeLink()
	}
	setFields(m.ProtoReflect(), fields)
}

func setFields(m protoreflect.Message, fields map[string]any) {
	for name, value := range fields {
		if field := fieldNamed(m.Descriptor(), name); field != nil {
			m.Set(field, protoreflect.ValueOf(value))
		}
	}
}

// pacific is the offset that Compute writes its times in.
var pacific = time.FixedZone("", -8*60*60)

func computeTime(t time.Time) string { return t.In(pacific).Format("2006-01-02T15:04:05.000-07:00") }

func utcTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// A named message is any that can be inserted.
type named interface {
	proto.Message
	GetName() string
	GetDescription() string
}

// decodeNew reads the body of an insert into the collection at scope, and
// stamps it.
func (c *Cloud) decodeNew(q *call, scope ref, kind string, m named) (ref, error) {
	if err := decodeMessage(q.body, m); err != nil {
		return ref{}, err
	}
	if err := checkName("resource.name", m.GetName()); err != nil {
		return ref{}, err
	}
	if err := checkDescription(m.GetDescription()); err != nil {
		return ref{}, err
	}
	r := scope.sibling(scope.collection, m.GetName())
	if c.stored(r) != nil {
		return ref{}, alreadyExists(r.key())
	}
	stamp(m, r, kind, newID(), c.opts.Now())
	return r, nil
}

func checkDescription(text string) error {
	if len(text) > maxDescription {
		return refuse(http.StatusBadRequest, "fieldSizeTooLarge", "Value for field 'resource.description' is too large: maximum size %d character(s); actual size %d.", maxDescription, len(text))
	}
	return nil
}

// insertion is the change that stores a new resource, if quota allows.
func (c *Cloud) insertion(r ref, m proto.Message, cl claims) *change {
	return &change{target: r, verb: "insert", begin: func(*pending) *apiError {
		if e := c.checkHolds(cl.Holds, nil); e != nil {
			return e
		}
		c.store(r, &resource{msg: m, Claims: cl})
		return nil
	}}
}

// alteration is the change that edits a resource and cannot fail.
func alteration[M proto.Message](c *Cloud, r ref, verb string, f func(M, *resource)) *change {
	return &change{target: r, verb: verb, begin: func(*pending) *apiError {
		edit(c, r, f)
		return nil
	}}
}
