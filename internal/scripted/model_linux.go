// Package scripted runs a real agent application against a model whose every turn its caller chooses. Both are in a
// network namespace of their own that has only loopback, so nothing that the application tries leaves the machine.
package scripted

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// An Object is a JSON object.
type Object = map[string]any

// A Request is one turn, as the application sent it.
type Request struct {
	Header http.Header
	Body   string
	// News has every string of the messages that follow the model's last, one to a line.
	News string
}

// An Answer calls a Tool with Input or, with none, ends the turn with the pieces of text that Words carries.
type Answer struct {
	Tool  string
	Input any
	Words <-chan string
}

// A Model speaks the streaming APIs of Anthropic, OpenAI and Gemini at URL. It needs root.
type Model struct {
	URL string

	server   http.Server
	inside   chan func()
	requests chan Request
	answers  chan Answer
}

// New returns a Model in a new network namespace.
func New() (*Model, error) {
	m := &Model{inside: make(chan func()), requests: make(chan Request), answers: make(chan Answer)}
	m.server = http.Server{Handler: m, ReadHeaderTimeout: time.Minute}
	go func() {
		runtime.LockOSThread() // It is never unlocked, so the thread ends with the goroutine.
		for step := range m.inside {
			step()
		}
	}()
	if err := m.do(isolate); err != nil {
		return nil, err
	}
	listener, err := m.Listen()
	if err != nil {
		return nil, err
	}
	m.URL = "http://" + listener.Addr().String()
	go m.server.Serve(listener) //nolint:errcheck // It ends with Close.
	return m, nil
}

// Listen opens another port in the model's namespace.
func (m *Model) Listen() (listener net.Listener, err error) {
	err = m.do(func() error {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		return err
	})
	return listener, err
}

// isolate moves this thread to a new network namespace, and brings up its loopback.
func isolate() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, _ := unix.NewIfreq("lo")
	loopback.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback)
}

func (m *Model) do(step func() error) error {
	done := make(chan error)
	m.inside <- func() { done <- step() }
	return <-done
}

// Start starts cmd in the model's namespace.
func (m *Model) Start(cmd *exec.Cmd) error { return m.do(cmd.Start) }

// Close stops the model.
func (m *Model) Close() {
	_ = m.server.Close()
	close(m.inside)
}

// Next waits for the application's next turn, which must then be answered. ended tells that the application has gone.
func (m *Model) Next(ended <-chan struct{}) (Request, error) {
	select {
	case request := <-m.requests:
		return request, nil
	case <-ended:
		return Request{}, errors.New("the application ended")
	case <-time.After(time.Minute):
		return Request{}, errors.New("the application is stuck")
	}
}

// Answer answers the turn that Next returned.
func (m *Model) Answer(answer Answer) { m.answers <- answer }

// Say returns an Answer that ends the turn.
func Say(text string) Answer {
	words := make(chan string, 1)
	words <- text
	close(words)
	return Answer{Words: words}
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	stream := apis[r.URL.Path[strings.LastIndexAny(r.URL.Path, "/:")+1:]]
	body, _ := io.ReadAll(r.Body)
	var turn struct {
		Tools, Messages, Input, Contents []Object
		Text                             struct{ Format any }
	}
	if stream == nil || json.Unmarshal(body, &turn) != nil {
		http.NotFound(w, r)
		return
	}
	messages := slices.Concat(turn.Messages, turn.Input, turn.Contents)
	hasTools := len(turn.Tools) > 0 || slices.ContainsFunc(messages, func(m Object) bool { return m["tools"] != nil })
	answer := Say("A title") // Applications ask for one on the side, with no tools or in a format.
	if hasTools && turn.Text.Format == nil {
		select {
		case m.requests <- Request{r.Header, string(body), news(messages)}:
			answer = <-m.answers
		case <-r.Context().Done():
			return
		}
	}
	w.Header().Set("Content-Type", "text/event-stream")
	stream(events{w}, answer)
}

func news(messages []Object) (text string) {
	for _, message := range messages {
		author := cmp.Or(message["role"], message["type"])
		if text += flatten(message); slices.Contains([]any{"assistant", "model", "custom_tool_call"}, author) {
			text = ""
		}
	}
	return text
}

func flatten(value any) (text string) {
	switch v := value.(type) {
	case string:
		return v + "\n"
	case []any:
		for _, item := range v {
			text += flatten(item)
		}
	case Object:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			text += flatten(v[name])
		}
	}
	return text
}
