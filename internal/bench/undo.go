//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
)

const (
	unpacks = `import tarfile; tarfile.open("small.tar").extractall("made"); print(42)`

	usesAnOpenFile = `
import os
os.mkdir("made")
file = os.open("made/file", os.O_RDWR | os.O_CREAT)
for _ in range(50000):
    os.pwrite(file, b"42", 0)
    text = os.pread(file, 2, 0)
print(text.decode())`

	writesOneFile = `import os; open("note", "wb").write(os.urandom(16)); print(42)`
)

// undo measures what it costs to learn and keep what a run changes.
func (b *bench) undo() {
	backend := b.backends[0]
	rest := restAfter[backend]
	must(os.WriteFile(filepath.Join(b.workspace, "small.tar"), smallFiles(3000), 0o644))
	removeMade := func() { must(os.RemoveAll(filepath.Join(b.workspace, "made"))) }

	off, on := b.serve(backend, "--undo=false"), b.serve(backend)
	for _, work := range []struct {
		title, source string
		slow          bool
	}{
		{"A warm call that writes nothing", oneLiner, false},
		{"Unpacking 3,000 small files", unpacks, true},
		{"100,000 reads and writes of an open file", usesAnOpenFile, true},
	} {
		compare(work.title+", on `"+backend+"`",
			&way{name: "`--undo=false`", run: off.python(work.source), reset: removeMade, rest: rest, slow: work.slow},
			&way{name: "With undo", run: on.python(work.source), reset: removeMade, rest: rest, slow: work.slow})
	}

	for folder := range 100 {
		dir := b.newFolder(fmt.Sprint("large/", folder))
		for file := range 1000 {
			must(os.WriteFile(fmt.Sprint(dir, "/", file), nil, 0o644))
		}
	}
	writeIn := func(folder string) func() error {
		return b.serve(backend, "--workspace", b.newFolder(folder)).python(writesOneFile)
	}
	compare("One write with undo, on `"+backend+"`",
		&way{name: "An empty workspace", run: writeIn("empty"), rest: rest},
		&way{name: "A workspace of 100,000 files", run: writeIn("large"), rest: rest})
	b.closeServers()
	b.journal()
}

// smallFiles returns a tar archive of that many files of 1 KiB, a hundred to a folder.
func smallFiles(count int) []byte {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	content := bytes.Repeat([]byte("x"), 1024)
	for i := range count {
		must(writer.WriteHeader(&tar.Header{Name: fmt.Sprintf("%d/%d.txt", i/100, i), Mode: 0o644, Size: 1024}))
		check(writer.Write(content))
	}
	must(writer.Close())
	return archive.Bytes()
}
