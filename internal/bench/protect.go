//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// protect measures what it costs that the guest makes each write, and that secrets are looked for before each call.
func (b *bench) protect() {
	backend := b.backends[0]
	s := b.serve(backend)
	must(os.WriteFile(filepath.Join(b.workspace, "files.tar"), smallFiles(3000), 0o644))
	b.timedInside(s, "`tar x` of 3,000 small files", "mkdir unpacked && tar xf files.tar -C unpacked", func() {
		must(os.RemoveAll(filepath.Join(b.workspace, "unpacked")))
	})
	b.fill("read", 3000)
	b.timedInside(s, "Reading 3,000 small files", "cat read/*/* | tail -c 0", func() {})

	must(os.WriteFile(filepath.Join(b.newFolder("secret"), ".env"), []byte("PORT=3000\nAPI_KEY=1\n"), 0o644))
	for i := range 2000 {
		b.newFolder(fmt.Sprint("wide/", i/40, "/", i))
	}
	in := func(name, folder string) *way {
		run := b.serve(backend, "--workspace", b.newFolder(folder)).python(oneLiner)
		return &way{name: name, run: run, rest: restAfter[backend]}
	}
	compare("A warm call, on `"+backend+"`", in("An empty workspace", "bare"),
		in("With a stand-in for `.env`", "secret"), in("With 2,000 folders", "wide"))
}
