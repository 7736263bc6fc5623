package discovery

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	_ "cloud.google.com/go/cloudquotas/apiv1/cloudquotaspb" // Cloud Quotas has no document in the module.
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	_ "cloud.google.com/go/lustre/apiv1/lustrepb" // Nor has Managed Lustre.
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// fromDescriptors describes a service by the protobuf package that ends in its
// name and version, as Google's HTTP transcoding would.
func fromDescriptors(service, version string) (*api, error) {
	a := &api{Schemas: map[string]*schema{}, Parameters: map[string]*schema{
		"$alt": {Type: "string", Enum: []string{"json", "json;enum-encoding=int"}},
		"alt":  {Type: "string", Enum: []string{"json"}}, "fields": {Type: "string"}, "prettyPrint": {Type: "boolean"},
	}}
	for file := range protoregistry.GlobalFiles.RangeFiles {
		if !strings.HasSuffix(string(file.Package()), "."+service+"."+version) {
			continue
		}
		for i := range file.Services().Len() {
			methods := file.Services().Get(i).Methods()
			for j := range methods.Len() {
				rule, _ := proto.GetExtension(methods.Get(j).Options(), annotations.E_Http).(*annotations.HttpRule)
				for _, binding := range append([]*annotations.HttpRule{rule}, rule.GetAdditionalBindings()...) {
					a.bind(methods.Get(j), binding)
				}
			}
		}
	}
	if len(a.routes) == 0 {
		return nil, fmt.Errorf("%s %s has no discovery document in google.golang.org/api; import its protobuf package in descriptors.go", service, version)
	}
	if service == "lustre" {
		// Its operations are a mixin, which descriptors do not show.
		get := longrunningpb.File_google_longrunning_operations_proto.Services().Get(0).Methods().ByName("GetOperation")
		a.bind(get, &annotations.HttpRule{Pattern: &annotations.HttpRule_Get{Get: "/v1/{name=projects/*/locations/*/operations/*}"}})
		// Its paths are Filestore's too, so the sandbox serves them below its name.
		for i, r := range a.routes {
			a.routes[i].segments = slices.Insert(r.segments, 1, service)
		}
	}
	return a, nil
}

// pathVariable matches "{name=projects/*}" and "{name}".
var pathVariable = regexp.MustCompile(`\{([\w.]+)(?:=([^}]*))?\}`)

func (a *api) bind(rpc protoreflect.MethodDescriptor, rule *annotations.HttpRule) {
	for httpMethod, path := range map[string]string{
		"GET": rule.GetGet(), "PUT": rule.GetPut(), "POST": rule.GetPost(), "PATCH": rule.GetPatch(), "DELETE": rule.GetDelete(),
	} {
		if path == "" {
			continue
		}
		m := &method{ID: string(rpc.FullName()), HTTPMethod: httpMethod, Response: a.message(rpc.Output()), Parameters: map[string]*schema{}}
		var inPath []string
		path = pathVariable.ReplaceAllStringFunc(path, func(variable string) string {
			parts := pathVariable.FindStringSubmatch(variable)
			inPath = append(inPath, parts[1])
			if parts[2] == "" {
				return "{}"
			}
			return strings.ReplaceAll(parts[2], "*", "{}")
		})
		for i := range rpc.Input().Fields().Len() {
			switch field := rpc.Input().Fields().Get(i); {
			case rule.GetBody() == "*":
				m.Request = a.message(rpc.Input())
			case rule.GetBody() == string(field.Name()):
				m.Request = a.single(field)
			case !slices.Contains(inPath, string(field.Name())):
				parameter := a.single(field)
				parameter.Repeated = field.IsList()
				m.Parameters[field.JSONName()] = parameter
			}
		}
		a.routes = append(a.routes, route{method: m, segments: strings.Split(path, "/")})
	}
}

func (a *api) message(m protoreflect.MessageDescriptor) *schema {
	name := string(m.FullName())
	if known, ok := strings.CutPrefix(name, "google.protobuf."); ok {
		if format, ok := map[string]string{"Timestamp": "google-datetime", "Duration": "google-duration", "FieldMask": "google-fieldmask"}[known]; ok {
			return &schema{Type: "string", Format: format}
		}
		switch {
		case known == "Any", known == "Struct", known == "Value", known == "ListValue":
			return &schema{Type: "any"}
		case strings.HasSuffix(known, "Value"):
			return a.single(m.Fields().ByName("value"))
		}
	}
	if a.Schemas[name] == nil {
		properties := map[string]*schema{}
		a.Schemas[name] = &schema{Type: "object", Properties: properties}
		for i := range m.Fields().Len() {
			properties[m.Fields().Get(i).JSONName()] = a.field(m.Fields().Get(i))
		}
	}
	return &schema{Ref: name}
}

func (a *api) field(field protoreflect.FieldDescriptor) (s *schema) {
	switch {
	case field.IsMap():
		s = &schema{Type: "object", AdditionalProperties: a.single(field.MapValue())}
	case field.IsList():
		s = &schema{Type: "array", Items: a.single(field)}
	default:
		s = a.single(field)
	}
	behaviours, _ := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
	s.ReadOnly = slices.Contains(behaviours, annotations.FieldBehavior_OUTPUT_ONLY)
	return s
}

// single describes one value of a field.
func (a *api) single(field protoreflect.FieldDescriptor) *schema {
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return a.message(field.Message())
	case protoreflect.EnumKind:
		s := &schema{Type: "string"}
		for i := range field.Enum().Values().Len() {
			value := field.Enum().Values().Get(i)
			s.Enum, s.numbers = append(s.Enum, string(value.Name())), append(s.numbers, strconv.Itoa(int(value.Number())))
		}
		return s
	case protoreflect.BoolKind:
		return &schema{Type: "boolean"}
	case protoreflect.StringKind:
		return &schema{Type: "string"}
	case protoreflect.BytesKind:
		return &schema{Type: "string", Format: "byte"}
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return &schema{Type: "number"}
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		return &schema{Type: "string", Format: "int64"}
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return &schema{Type: "string", Format: "uint64"}
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return &schema{Type: "integer", Format: "uint32"}
	default:
		return &schema{Type: "integer", Format: "int32"}
	}
}
