package agents

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestInAContainer(t *testing.T) {
	testenv.Extended(t)
	u := newUser(t, codex)
	u.env = append(u.env, "DOCKER_HOST="+testenv.Need(t, "DOCKER"), "IMAGE="+testenv.Need(t, "IMAGE"),
		"docker="+testenv.Tool(t, "docker"))
	u.contains(u.run(`! glovebox agent codex --backend docker --image "$IMAGE"`), "the image may lack codex")

	programs, _ := filepath.Glob(testenv.Need(t, "AGENTS") + "/../@openai/codex-linux-*/vendor/*")
	const install = `box=$($docker create --network none "$IMAGE" true) &&
		$docker cp "$1/." "$box:/usr/local" >/dev/null && $docker commit "$box" && $docker rm "$box" >/dev/null`
	image := strings.TrimSpace(u.run(install, programs...))
	// The engine removes a one-shot call's container a little after glovebox has exited.
	t.Cleanup(func() { u.run(`for _ in $(seq 60); do $docker rmi "$1" && exit; sleep 1; done; exit 1`, image) })

	u.start("glovebox", "agent", "codex", "--backend", "docker", "--image", image, "--", "exec", "go")
	u.contains(fmt.Sprint(u.last.Header), key)
	u.expect(u.shell("test -e /.dockerenv && echo $OPENAI_API_KEY | tee made"), "glovebox-hidden")
	u.contains(u.finish(), "changed: +made")
}
