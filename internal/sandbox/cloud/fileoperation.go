package cloud

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"cloud.google.com/go/lustre/apiv1/lustrepb"
	file "google.golang.org/api/file/v1"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// A fileOperation is a long-running operation of Filestore, keyed by its full
// name, or of Managed Lustre or Service Networking, whose keys have a prefix.
type fileOperation struct {
	RequestID    string `json:",omitempty"`
	Verb, Target string
	Created, Due time.Time
	Done         bool
	// Failure is the canonical code that it will end with, having changed nothing.
	Failure string `json:",omitempty"`
	// Result is the instance as it was left.
	Result *file.Instance `json:",omitempty"`
	// Response is the other services' Result.
	Response json.RawMessage `json:",omitempty"`
}

func (c *Cloud) indexFileOperation(key string, op *fileOperation, sign int) {
	switch {
	case op.Done:
	case sign > 0:
		c.due[key], c.busy[op.Target] = op.Due, key
	case c.busy[op.Target] == key:
		delete(c.busy, op.Target)
		fallthrough
	default:
		delete(c.due, key)
	}
}

// operateOnFilestore stores an instance as the operation's start leaves it.
func (c *Cloud) operateOnFilestore(q *call, verb string, f filestore) any {
	name := f.Instance.Name
	return c.startFileOperation(q, q.fileName(operations, operationName(c.opts.Now())), verb, name, func() { c.filestores.put(name, &f) })
}

// startFileOperation calls begin unless the operation is going to fail.
func (c *Cloud) startFileOperation(q *call, key, verb, target string, begin func()) any {
	op := &fileOperation{
		RequestID: q.query.Get("requestId"), Verb: verb, Target: target,
		Created: c.opts.Now(), Due: c.dueAfter(instances), Failure: q.harm.operationError,
	}
	if op.Failure == "" {
		begin()
	}
	c.fileOperations.put(key, op)
	return c.hurry(key, func() any { return c.showFileOperation(key) })
}

// busyWith returns the verb of a target's unfinished operation, or "".
func (c *Cloud) busyWith(target string) string {
	if op := c.fileOperations.get(c.busy[target]); op != nil {
		return op.Verb
	}
	return ""
}

func anotherInProgress(name string) *apiError {
	return refuse(http.StatusConflict, "aborted", "Unable to queue the operation: '%s' has another in progress.", name).withRPC("ABORTED")
}

func (c *Cloud) finishFileOperation(key string, op *fileOperation) {
	done := *op
	done.Done = true
	switch f := c.filestores.get(op.Target); {
	case op.Failure != "":
	case strings.HasPrefix(key, lustrePrefix):
		done.Response = c.finishLustre(op)
	case strings.HasPrefix(key, peeringPrefix):
		done.Response = c.finishConnection(op)
	case op.Verb == "delete":
		c.filestores.put(op.Target, nil)
		c.trash = append(c.trash, c.path(sharesDir, f.ID))
	default:
		done.Result = new(*f.Instance)
		done.Result.State = "READY"
		c.filestores.put(op.Target, &filestore{ID: f.ID, Instance: done.Result, Claims: f.Claims})
	}
	c.fileOperations.put(key, &done)
}

// packed returns an API struct as a google.protobuf.Any.
func packed(typeName string, v any) []byte {
	tree, _ := toTree(v) // The API's structs always marshal, and to objects.
	tree.(map[string]any)["@type"] = "type.googleapis.com/" + typeName
	data, _ := json.Marshal(tree)
	return data
}

// packedMessage is packed for a protobuf message.
func packedMessage(m proto.Message) []byte {
	wrapped, _ := anypb.New(m) // The sandbox's messages always marshal.
	data, _ := protojson.Marshal(wrapped)
	return data
}

// showFileOperation uses Filestore's type for google.longrunning.Operation,
// which the three services share.
func (c *Cloud) showFileOperation(key string) *file.Operation {
	op := c.fileOperations.get(key)
	shown := &file.Operation{Name: key, Done: op.Done, ForceSendFields: []string{"Done"}}
	metadata := &file.OperationMetadata{ApiVersion: "v1", Verb: op.Verb, Target: op.Target, CreateTime: utcTime(op.Created)}
	if op.Done {
		metadata.EndTime = utcTime(op.Due)
	}
	if name, ok := strings.CutPrefix(key, lustrePrefix); ok {
		shown.Name, shown.Metadata = name, packedMessage(&lustrepb.OperationMetadata{
			ApiVersion: "v1", Verb: op.Verb, Target: strings.TrimPrefix(op.Target, lustrePrefix), CreateTime: timestamppb.New(op.Created),
		})
	} else if shown.Name, ok = strings.CutPrefix(key, peeringPrefix); !ok {
		shown.Metadata = packed("google.cloud.common.OperationMetadata", metadata)
	}
	switch {
	case !op.Done:
	case op.Failure != "":
		number, known := code.Code_value[op.Failure]
		if !known {
			number = int32(code.Code_INTERNAL)
		}
		shown.Error = &file.Status{Code: int64(number), Message: injectedFailure(op.Failure).Message}
	case op.Response != nil:
		shown.Response = []byte(op.Response)
	case op.Result != nil:
		shown.Response = packed("google.cloud.filestore.v1.Instance", op.Result)
	default:
		shown.Response = packed("google.protobuf.Empty", &file.Empty{})
	}
	return shown
}

func (c *Cloud) getFileOperation(q *call) (any, error) {
	return c.findFileOperation(q.fileName(operations, q.PathValue("name")))
}

func (c *Cloud) findFileOperation(key string) (any, error) {
	if c.fileOperations.get(key) == nil {
		return nil, notFound(key)
	}
	return c.showFileOperation(key), nil
}

func (c *Cloud) listFileOperations(q *call) (any, error) {
	partial, err := q.flag("returnPartialSuccess")
	if err != nil {
		return nil, err
	}
	if len(q.harm.unreachable) > 0 && !partial {
		return nil, zoneDown(q.harm.unreachable[0])
	}
	items, next, err := filePage(q, c.fileOperations.keys, operations, c.showFileOperation)
	return &file.ListOperationsResponse{Operations: items, NextPageToken: next, Unreachable: q.harm.unreachable}, err
}
