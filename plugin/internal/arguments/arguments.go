// Package arguments decodes a tool's arguments. It gathers everything that is wrong with them, so that one retry
// mends a call.
//
// Some models fill in every optional argument. So one that is null, "", [] or {} counts as absent.
package arguments

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"
)

const (
	// maxMembers bounds the members of one object. No tool has nearly so many arguments.
	maxMembers = 1000
	// maxFaults bounds the faults that one refusal names.
	maxFaults = 10
)

// Faults gathers what is wrong with some input. The zero value has none.
type Faults struct{ all *multierror.Error }

// Add records one fault.
func (f *Faults) Add(format string, args ...any) {
	f.all = multierror.Append(f.all, fmt.Errorf(format, args...))
}

// Err returns the first few faults as one error, or nil if there are none.
func (f *Faults) Err() error {
	if f.all == nil {
		return nil
	}
	f.all.ErrorFormat = func(faults []error) string {
		named := errors.Join(faults[:min(len(faults), maxFaults)]...)
		return strings.ReplaceAll(named.Error(), "\n", "; ")
	}
	return f.all
}

// An Object hands out the members of a JSON object, and records a fault for each that has the wrong type.
type Object struct {
	*Faults
	// path names this object in faults, such as "auth.". It is empty for the arguments themselves.
	path    string
	members map[string]json.RawMessage
	asked   []string
}

// Parse starts on a call's arguments. No text at all is an empty object.
func Parse(text json.RawMessage) *Object {
	o := &Object{Faults: &Faults{}}
	if len(bytes.TrimSpace(text)) > 0 {
		o.read("the arguments", text)
	}
	return o
}

// read takes the members one at a time, so that it can stop as soon as there are too many.
func (o *Object) read(what string, text json.RawMessage) {
	o.members = map[string]json.RawMessage{}
	decoder := json.NewDecoder(bytes.NewReader(text))
	first, err := decoder.Token()
	if err == nil && first == nil {
		return // It is null.
	}
	valid := first == json.Delim('{')
	for count := 0; valid && decoder.More(); count++ {
		if count == maxMembers {
			names := slices.Sorted(maps.Keys(o.members))
			o.Add("%s cannot have over %d members; these begin %.40q", what, maxMembers, names[:3])
			o.members = nil
			return
		}
		var value json.RawMessage
		token, _ := decoder.Token()
		name, named := token.(string)
		if valid = named && decoder.Decode(&value) == nil; valid {
			o.members[name] = value
		}
	}
	if _, err := decoder.Token(); !valid || err != nil || len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		o.Add("%s must be a JSON object", what)
		o.members = nil
	}
}

// Raw returns a member as it was written, even if it is empty, or nil if it is missing or null.
func (o *Object) Raw(name string) json.RawMessage {
	if !slices.Contains(o.asked, name) {
		o.asked = append(o.asked, name)
	}
	if string(o.members[name]) == "null" {
		return nil
	}
	return o.members[name]
}

// Has reports whether a member is there and is not empty.
func (o *Object) Has(name string) bool {
	value := o.Raw(name)
	if len(value) == 0 || string(value) == `""` {
		return false
	}
	return value[0] != '[' && value[0] != '{' || len(bytes.TrimSpace(value[1:len(value)-1])) > 0
}

// decode returns a member's value, or the zero value if it is absent or is not what kind says.
func decode[T any](o *Object, name, kind string) (value T, ok bool) {
	if !o.Has(name) {
		return value, false
	}
	if json.Unmarshal(o.members[name], &value) != nil {
		o.Add("%s%s must be %s", o.path, name, kind)
		return *new(T), false
	}
	return value, true
}

// String returns a member that is text.
func (o *Object) String(name string) string {
	value, _ := decode[string](o, name, "a string")
	return value
}

// Bool returns a member that is true or false.
func (o *Object) Bool(name string) bool {
	value, _ := decode[bool](o, name, "true or false")
	return value
}

// Number returns a member that is a number, and whether there is one.
func (o *Object) Number(name string) (float64, bool) { return decode[float64](o, name, "a number") }

// Strings returns a member that is a list of at most limit strings.
func (o *Object) Strings(name string, limit int) []string {
	var list []string
	for _, item := range o.items(name, "a list of strings", limit) {
		var text string
		if item[0] != '"' || json.Unmarshal(item, &text) != nil {
			o.Add("%s%s must be a list of strings", o.path, name)
			return nil
		}
		list = append(list, text)
	}
	return list
}

// Objects returns a member that is a list of at most limit objects, whose faults are added to o's.
func (o *Object) Objects(name string, limit int) []*Object {
	var list []*Object
	for i, item := range o.items(name, "a list of objects", limit) {
		list = append(list, o.inner(fmt.Sprintf("%s[%d]", name, i), item))
	}
	return list
}

// ErrTooMany is among the faults when a list is past its limit.
var ErrTooMany = errors.New("is over the limit")

func (o *Object) items(name, kind string, limit int) (items []json.RawMessage) {
	if !o.Has(name) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(o.members[name]))
	if first, _ := decoder.Token(); first != json.Delim('[') {
		o.Add("%s%s must be %s", o.path, name, kind)
		return nil
	}
	for decoder.More() {
		if len(items) == limit {
			o.Add("%s%s %w of %d entries", o.path, name, ErrTooMany, limit)
			return nil
		}
		var item json.RawMessage
		_ = decoder.Decode(&item) // read has checked the syntax.
		items = append(items, item)
	}
	return items
}

// Object returns a member that is an object, whose faults are added to o's, or nil if it is absent.
func (o *Object) Object(name string) *Object {
	if !o.Has(name) {
		return nil
	}
	return o.inner(name, o.members[name])
}

func (o *Object) inner(name string, text json.RawMessage) *Object {
	inner := &Object{Faults: o.Faults, path: o.path + name + "."}
	inner.read(o.path+name, text)
	return inner
}

// Names lists the members in order, for an object whose keys are the caller's own, such as headers.
func (o *Object) Names() []string { return slices.Sorted(maps.Keys(o.members)) }

// Milliseconds returns a member that is a timeout, or zero if it is absent or zero.
func (o *Object) Milliseconds(name string) time.Duration {
	ms, _ := o.Number(name)
	if ms < 0 {
		o.Add("%s%s must be positive", o.path, name)
	}
	if ms <= 0 {
		return 0
	}
	const thirtyYears = 1e12 // More than this would overflow a Duration.
	return time.Duration(min(max(ms, 1), thirtyYears)) * time.Millisecond
}

// RejectUnknown records a fault for each member that nothing has asked for. Call it after reading the rest.
func (o *Object) RejectUnknown() {
	known := strings.Join(slices.Sorted(slices.Values(o.asked)), ", ")
	for _, name := range o.Names() {
		if !slices.Contains(o.asked, name) {
			o.Add("there is no argument %.40q (there are: %s)", o.path+name, known)
		}
	}
}
