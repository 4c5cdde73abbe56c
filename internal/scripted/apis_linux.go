package scripted

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
)

// apis has what streams an answer in each API, by the last word of its path.
var apis = map[string]func(events, Answer){
	"messages":              anthropic,
	"responses":             responses,
	"completions":           completions,
	"streamGenerateContent": gemini,
}

type events struct{ http.ResponseWriter }

// send sends a server-sent event at once. Its name, if it has one, is its type too.
func (e events) send(name string, data Object) {
	if name != "" {
		data["type"] = name
		fmt.Fprintf(e, "event: %s\n", name)
	}
	fmt.Fprintf(e, "data: %s\n\n", encode(data))
	_ = http.NewResponseController(e.ResponseWriter).Flush()
}

func encode(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func anthropic(e events, a Answer) {
	usage := Object{"input_tokens": 1, "output_tokens": 1}
	e.send("message_start", Object{"message": Object{"id": "msg_" + rand.Text(), "type": "message", "role": "assistant",
		"model": "scripted", "content": []any{}, "usage": usage}})
	start := func(block Object) { e.send("content_block_start", Object{"index": 0, "content_block": block}) }
	add := func(delta Object) { e.send("content_block_delta", Object{"index": 0, "delta": delta}) }
	reason := "end_turn"
	if a.Tool != "" {
		reason = "tool_use"
		start(Object{"type": "tool_use", "id": "toolu_" + rand.Text(), "name": a.Tool, "input": Object{}})
		add(Object{"type": "input_json_delta", "partial_json": encode(a.Input)})
	} else {
		start(Object{"type": "text", "text": ""})
		for word := range a.Words {
			add(Object{"type": "text_delta", "text": word})
		}
	}
	e.send("content_block_stop", Object{"index": 0})
	e.send("message_delta", Object{"delta": Object{"stop_reason": reason}, "usage": usage})
	e.send("message_stop", Object{})
}

// responses takes a tool's Input as the source of a script, which is how Codex calls tools.
func responses(e events, a Answer) {
	item := Object{"type": "custom_tool_call", "call_id": rand.Text(), "namespace": "functions", "name": a.Tool,
		"input": a.Input}
	if a.Tool == "" {
		item = Object{"type": "message", "id": "msg_" + rand.Text(), "role": "assistant", "content": []any{}}
		e.send("response.output_item.added", Object{"item": item})
		text := ""
		for word := range a.Words {
			text += word
			e.send("response.output_text.delta", Object{"delta": word})
		}
		item["content"] = []Object{{"type": "output_text", "text": text}}
	}
	e.send("response.output_item.done", Object{"item": item})
	e.send("response.completed", Object{"response": Object{"id": "resp_" + rand.Text()}})
}

func completions(e events, a Answer) {
	add := func(delta Object, reason any) {
		e.send("", Object{"choices": []Object{{"index": 0, "delta": delta, "finish_reason": reason}}})
	}
	if a.Tool != "" {
		add(Object{"tool_calls": []Object{{"index": 0, "id": rand.Text(), "type": "function",
			"function": Object{"name": a.Tool, "arguments": encode(a.Input)}}}}, "tool_calls")
	} else {
		for word := range a.Words {
			add(Object{"content": word}, nil)
		}
		add(Object{}, "stop")
	}
	fmt.Fprint(e, "data: [DONE]\n\n")
}

func gemini(e events, a Answer) {
	add := func(part Object, reason any) {
		e.send("", Object{"candidates": []Object{
			{"content": Object{"role": "model", "parts": []Object{part}}, "finishReason": reason}}})
	}
	if a.Tool != "" {
		add(Object{"functionCall": Object{"name": a.Tool, "args": a.Input}}, "STOP")
		return
	}
	for word := range a.Words {
		add(Object{"text": word}, nil)
	}
	add(Object{"text": "\n"}, "STOP")
}
