package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/glovebox-sh/glovebox/backend/internal/lifecycle"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

const (
	// statusTimeout bounds the wait for a kubelet to report an exit, which it looks for once a second.
	statusTimeout = 10 * time.Second
	maxAnswer     = 1024
)

// A process is the first process of a Pod.
type process struct {
	lifecycle.Sandbox
	api  *client
	name string
	// spare is set while the Pod has spareLabel.
	spare bool

	stdin     *io.PipeWriter
	stdout    *io.PipeReader
	gotOutput atomic.Bool // whether anything came from stdout

	detach    context.CancelFunc
	detached  chan struct{}
	streamErr error // set before detached is closed
}

// attach connects to a Pod's process. One that has already ended is no error:
// Read fails, and Cause says why.
func attach(ctx context.Context, api *client, pod *corev1.Pod) (*process, error) {
	streaming, detach := context.WithCancel(context.Background())
	p := &process{api: api, name: pod.Name, detach: detach, detached: make(chan struct{})}
	p.OnClose(p.end)

	var stdin *io.PipeReader
	var stdout *io.PipeWriter
	stdin, p.stdin = io.Pipe()
	p.stdout, stdout = io.Pipe()
	go func() {
		p.streamErr = api.stream(streaming, pod.Name, stdin, stdout, &p.Stderr)
		close(p.detached)
		_ = stdin.Close()
		_ = stdout.CloseWithError(p.streamErr)
	}()

	stop := context.AfterFunc(ctx, p.disconnect)
	// An empty write returns once stdin is read, which is when the streams are up.
	_, err := p.stdin.Write(nil)
	if err == nil {
		err = api.setLabel(ctx, p.name, attachedLabel, `"true"`, nil)
	} else if pod, _ := p.outcome(ctx); pod != nil && ended(pod) {
		err = nil
	} else {
		err = p.streamFailure(err)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		p.disconnect()
		return nil, fmt.Errorf("cannot attach to the Pod %s: %w", p.name, inert.Error(err))
	}
	return p, nil
}

// streamFailure returns what broke the streams, if anything has, or else err.
func (p *process) streamFailure(err error) error {
	select {
	case <-p.detached:
		return cmp.Or(p.streamErr, err)
	default:
		return err
	}
}

func (p *process) Write(b []byte) (int, error) {
	if p.spare {
		p.spare = false
		if err := p.api.keepSpare(p.name); err != nil {
			p.disconnect()
			return 0, inert.Error(err)
		}
	}
	return p.stdin.Write(b)
}

func (p *process) Read(b []byte) (int, error) {
	n, err := p.stdout.Read(b)
	if n > 0 {
		p.gotOutput.Store(true)
	}
	return n, err
}

// exchange sends a line to a process that runs only our own code, and returns the line that it answers with.
func (p *process) exchange(ctx context.Context, line string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	defer context.AfterFunc(ctx, p.disconnect)()
	_, _ = io.WriteString(p, line+"\n") // if this fails, so will the read
	var answer []byte
	// It is read a byte at a time, since whatever follows is the caller's.
	for next := make([]byte, 1); len(answer) < maxAnswer; answer = append(answer, next[0]) {
		if _, err := io.ReadFull(p, next); ctx.Err() != nil {
			return "", ctx.Err()
		} else if err != nil {
			return "", p.Cause()
		}
		if next[0] == '\n' {
			break
		}
	}
	return string(answer), nil
}

func (p *process) Cause() error {
	ctx := context.Background()
	pod, err := p.outcome(ctx)
	if err != nil {
		lost := fmt.Sprintf("lost the connection to the Pod %s: %v", p.name, p.streamFailure(err))
		return p.Explain(lifecycle.Ending{Status: lost})
	}
	// What came before we attached is only in the log, where it is mixed with stdout.
	if p.LastWords() == "" && !p.gotOutput.Load() {
		_, _ = p.Stderr.Write(p.api.log(ctx, p.name))
	}
	return p.Explain(ending(pod))
}

// outcome waits for the kubelet's report of an exit, since attach carries none.
func (p *process) outcome(ctx context.Context) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, statusTimeout, errors.New("its node reports no exit"))
	defer cancel()
	pod, err := p.api.get(ctx, p.name)
	if err != nil {
		return nil, err
	}
	return p.api.await(ctx, pod, ended)
}

// end closes stdin, which ends the guest at once, and deletes the Pod, which
// kills one that lingers. A process can close its streams and live on, so only
// the kubelet's word counts as proof.
func (p *process) end() error {
	p.disconnect()
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	pod, err := p.api.remove(ctx, p.name)
	if err == nil && pod != nil && !ended(pod) {
		gone := make(chan error, 2)
		go func() {
			_, err := p.api.await(ctx, pod, ended)
			gone <- err
		}()
		go func() {
			if p.stopped(ctx) {
				gone <- nil
			}
		}()
		err = <-gone
	}
	if err != nil {
		return fmt.Errorf("cannot confirm that the Pod %s has ended: %w", p.name, inert.Error(err))
	}
	return nil
}

// stopped learns of the end a second before the Pod's status shows it: to
// answer an attach, a kubelet asks its runtime which containers are running.
func (p *process) stopped(ctx context.Context) bool {
	for pause := 60 * time.Millisecond; pause < time.Second && ctx.Err() == nil; pause *= 2 {
		time.Sleep(pause)
		// The handshake is incomplete on purpose: only the refusal matters.
		request := p.api.attachRequest(p.name).SetHeader("Connection", "Upgrade").SetHeader("Upgrade", "websocket")
		answer, _ := request.DoRaw(ctx)
		if strings.Contains(string(answer), "container "+containerName+" not found in pod") {
			return true
		}
	}
	return false
}

func (p *process) disconnect() {
	_ = p.stdin.Close()
	_ = p.stdout.Close()
	p.detach()
}
