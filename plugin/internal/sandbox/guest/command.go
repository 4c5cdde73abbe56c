package guest

import (
	"embed"
	"strings"
	"sync"
)

//go:embed py/*.py
var sources embed.FS

var modules = sync.OnceValues(func() (boot string, env []string) {
	entries, _ := sources.ReadDir("py")
	for _, entry := range entries {
		text, _ := sources.ReadFile("py/" + entry.Name())
		name := strings.TrimSuffix(entry.Name(), ".py")
		env = append(env, "GLOVEBOX_GUEST_"+strings.ToUpper(name)+"="+string(text))
		if name == "gb_boot" {
			boot = string(text)
		}
	}
	return boot, env
})

// Command returns the argv and environment that start the guest. With proxy, it
// offers programs one. It imports the preload modules before it answers.
func Command(proxy bool, preload []string) (argv, env []string) {
	boot, env := modules()
	network := "direct"
	if proxy {
		network = "proxy"
	}
	argv = []string{"python3", "-X", "utf8", "-u", "-c", boot, "supervise", network}
	return append(argv, preload...), env[:len(env):len(env)]
}
