package discovery

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (a *api) follow(s *schema) *schema {
	if s.Ref != "" {
		return a.Schemas[s.Ref]
	}
	return s
}

func (c *call) checkBody(where, body string, s *schema) {
	decoder := json.NewDecoder(strings.NewReader(body))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil || decoder.More() {
		c.add(where, "is not one JSON value")
		return
	}
	c.checkValue(where, value, s)
}

func (c *call) checkValue(where string, value any, s *schema) {
	if s = c.api.follow(s); s.Type == "any" {
		return
	}
	got := "null"
	switch value := value.(type) {
	case map[string]any:
		if got = "object"; s.Type == got {
			c.checkObject(where, value, s)
		}
	case []any:
		if got = "array"; s.Type == got {
			for _, item := range value {
				c.checkValue(where+"[]", item, s.Items)
			}
		}
	case bool:
		got = "boolean"
	case string:
		if got = "string"; s.Type == got {
			c.checkScalar(where, value, s)
		}
	case json.Number:
		if slices.Contains(s.numbers, value.String()) && (isRequest(where) || strings.HasSuffix(c.query.Get("$alt"), "=int")) {
			return
		}
		if got = "number"; s.Type == "integer" {
			got = s.Type
			c.checkScalar(where, value.String(), s)
		}
	}
	if got != s.Type {
		c.add(where, "has the type %s, not %s", got, strings.TrimSpace(s.Format+" "+s.Type))
	}
}

func isRequest(where string) bool { return strings.HasPrefix(where, "request") }

func (c *call) checkObject(where string, object map[string]any, s *schema) {
	if typeURL, ok := object["@type"].(string); ok && s.AdditionalProperties != nil {
		// This is a google.protobuf.Any, such as an operation's result.
		name := typeURL[strings.LastIndexByte(typeURL, '.')+1:]
		if s = c.api.Schemas[name]; s == nil {
			c.add(where, "has the unknown @type %s", typeURL)
			return
		}
		delete(object, "@type")
	}
	for name, value := range object {
		field, at := cmp.Or(s.Properties[name], s.AdditionalProperties), where+"."+name
		switch {
		case field == nil:
			c.add(at, "is an unknown field")
		case isRequest(where) && s.Properties[name] != nil && field.outputOnly():
			c.add(at, "is output-only")
		case isRequest(where) && value == nil:
			// A patch clears a field with null.
		default:
			c.checkValue(at, value, field)
		}
	}
}

func (c *call) checkScalar(where, text string, s *schema) {
	if problem := s.checkText(text); problem != "" {
		c.add(where, "%s", problem)
	}
}

var duration = regexp.MustCompile(`^-?\d+(\.\d{1,9})?s$`)

// checkText says what is wrong with a string, an integer or a parameter's value.
func (s *schema) checkText(text string) (problem string) {
	if s.Enum != nil && !slices.Contains(s.Enum, text) {
		return fmt.Sprintf("%q is not one of %s", text, strings.Join(s.Enum, ", "))
	}
	var err error
	format := cmp.Or(s.Format, s.Type)
	switch format {
	case "boolean":
		if text != "true" && text != "false" {
			err = strconv.ErrSyntax
		}
	case "int32":
		_, err = strconv.ParseInt(text, 10, 32)
	case "uint32":
		_, err = strconv.ParseUint(text, 10, 32)
	case "int64", "integer":
		_, err = strconv.ParseInt(text, 10, 64)
	case "uint64":
		_, err = strconv.ParseUint(text, 10, 64)
	case "byte":
		// Either alphabet will do, with or without padding.
		_, err = base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(text, "=")))
	case "date-time", "google-datetime":
		_, err = time.Parse(time.RFC3339, text)
	case "date":
		_, err = time.Parse(time.DateOnly, text)
	case "google-duration":
		if !duration.MatchString(text) {
			err = strconv.ErrSyntax
		}
	}
	if err != nil {
		return fmt.Sprintf("%q is no %s", text, format)
	}
	return ""
}
