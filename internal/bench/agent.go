//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/scripted"
)

// agent runs Claude Code outside and inside glovebox agent, against a scripted model. It needs root.
func (b *bench) agent() {
	var model *scripted.Model
	if !works("the agent", func() (err error) {
		if _, err = exec.LookPath("claude"); err == nil {
			model, err = scripted.New()
		}
		return err
	}) {
		return
	}
	defer model.Close()
	outside := []string{"claude", "--dangerously-skip-permissions"}
	inside := b.glovebox("native", "agent", "claude", "--")
	sessions := []*way{{name: "Outside"}, {name: label("native", "`agent`")}}
	delays := []*way{{name: sessions[0].name}, {name: sessions[1].name}}
	for i, argv := range [][]string{outside, inside} {
		sessions[i].run = func() error { return b.agentSession(model, argv, delays[i]) }
	}
	for range max(*runs/3, 1) {
		for _, w := range sessions {
			w.measure()
		}
	}
	report("Claude Code, 50 commands and edits", sessions)
	report("A streamed word, from the model to the output", delays)
}

// agentSession has the model make 50 calls and then stream an answer, and adds each word's delay to delays.
func (b *bench) agentSession(model *scripted.Model, argv []string, delays *way) error {
	streaming := []string{"--output-format=stream-json", "--include-partial-messages", "--verbose", "-p", "go"}
	cmd := b.command(append(argv, streaming...)...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + b.newFolder("home"), "ANTHROPIC_BASE_URL=" + model.URL,
		"ANTHROPIC_API_KEY=sk-scripted-0123456789", "IS_SANDBOX=1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
	}
	output := check(cmd.StdoutPipe())
	must(model.Start(cmd))
	heard, ended := make(chan struct{}, 100), make(chan struct{})
	go listenForWords(output, heard, ended)

	folder := check(os.MkdirTemp(b.workspace, "agent"))
	check(model.Next(ended))
	for n := range 25 {
		path := fmt.Sprintf("%s/%d.sh", folder, n)
		model.Answer(scripted.Answer{Tool: "Write", Input: object{"file_path": path, "content": "echo $((6 * 7))th"}})
		check(model.Next(ended))
		model.Answer(scripted.Answer{Tool: "Bash", Input: object{"command": "sh " + path + " | tee " + path + ".out"}})
		if told := check(model.Next(ended)).News; !strings.Contains(told, "42th") {
			return errors.New(told)
		}
	}
	words := make(chan string)
	model.Answer(scripted.Answer{Words: words})
	for range 10 {
		began := time.Now()
		words <- "word "
		select {
		case <-heard:
			delays.milliseconds = append(delays.milliseconds, time.Since(began).Seconds()*1000)
		case <-time.After(time.Minute):
			return errors.New("a streamed word was held back")
		}
	}
	close(words)
	<-ended
	return cmd.Wait()
}

func listenForWords(output io.Reader, heard, ended chan<- struct{}) {
	defer close(ended)
	lines := bufio.NewScanner(output)
	for lines.Buffer(nil, 1<<20); lines.Scan(); {
		if strings.Contains(lines.Text(), `"text_delta"`) {
			heard <- struct{}{}
		}
	}
}
