package arguments

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"
)

type Shared struct {
	Wait time.Duration `json:"wait_ms" help:"How long."`
}

type part struct {
	Text *string `json:"text"`
}

type sample struct {
	Name   string            `json:"name" required:"true" enum:"a,b"`
	On     bool              `json:"on"`
	Count  *int              `json:"count"`
	Words  []string          `json:"words" max:"2"`
	Parts  []part            `json:"parts"`
	Names  map[string]string `json:"names"`
	Hidden string            `json:"-"`
	Shared
}

func TestValuesAreTakenAsMeant(t *testing.T) {
	for text, want := range map[string]sample{
		``: {},
		`{"name": [], "on": "", "count": "", "words": {}, "wait_ms": null}`: {},
		`{"name": "true", "on": true, "count": 0}`:                          {Name: "true", On: true, Count: new(0)},
		`{"on": "false", "wait_ms": "5000"}`:                                {Shared: Shared{5 * time.Second}},
		`{"on": " True", "count": "3"}`:                                     {On: true, Count: new(3)},
		`{"words": "[\"a\", \"\"]"}`:                                        {Words: []string{"a", ""}},
		`{"names": "{\"a\": \"1\", \"b\": null}"}`:                          {Names: map[string]string{"a": "1"}},
		`{"parts": [{"text": ""}, {}]}`:                                     {Parts: []part{{new("")}, {}}},
		`{"wait_ms": 0.01}`:                                                 {Shared: Shared{time.Millisecond}},
	} {
		var got sample
		var faults Faults
		if Decode([]byte(text), &got, &faults); faults.Err() != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", text, got, faults.Err())
		}
	}
}

func TestEveryFaultIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`[]`:                                 "the arguments must be a JSON object",
		`{} {}`:                              "the arguments must be a JSON object",
		`{"name": 1, "on": "yes"}`:           "name must be a string; on must be true or false",
		`{"wait_ms": "5s"}`:                  "wait_ms must be a number",
		`{"wait_ms": "NaN"}`:                 "wait_ms must be a number",
		`{"wait_ms": "-1"}`:                  "wait_ms must be positive",
		`{"count": 1.5}`:                     "count must be a whole number",
		`{"words": "ls -l"}`:                 "words must be a list of strings",
		`{"words": ["a", null]}`:             "words must be a list of strings",
		`{"words": ["a", "b", "c"]}`:         "words is over the limit of 2 entries",
		`{"parts": [{}, {"text": 1}]}`:       "parts[1].text must be a string",
		`{"parts": [{"txt": "\n"}]}`:         `there is no argument "parts[0].txt" (there are: text)`,
		`{"names": {"a\n": 1}}`:              `names["a\n"] must be a string`,
		`{"Hidden": "x", "-": "x"}`:          `there is no argument "-"`,
		"{" + strings.Repeat(`"a":1,`, 2000): "cannot have over 1000 members",
	} {
		var faults Faults
		Decode([]byte(text), new(sample), &faults)
		if err := faults.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %s", text, err, want)
		} else if errors.Is(err, ErrTooMany) != strings.Contains(want, "limit") {
			t.Errorf("%.50s: %v has the wrong kind", text, err)
		}
	}
}

func TestSchemaComesFromTheStruct(t *testing.T) {
	got, _ := json.Marshal(Schema(new(sample)))
	const want = `{"type":"object","properties":{"count":{"type":"integer"},` +
		`"name":{"type":"string","enum":["a","b"]},` +
		`"names":{"type":"object","additionalProperties":{"type":"string"}},"on":{"type":"boolean"},` +
		`"parts":{"type":"array","items":{"type":"object","properties":{"text":{"type":"string"}},` +
		`"additionalProperties":false}},"wait_ms":{"type":"number","description":"How long."},` +
		`"words":{"type":"array","items":{"type":"string"}}},"required":["name"],"additionalProperties":false}`
	if string(got) != want {
		t.Errorf("got %s", got)
	}
}
