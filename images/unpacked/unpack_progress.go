package unpacked

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/docker/go-units"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"golang.org/x/term"
)

// A layerProgress shows one layer going by: a line, kept up to date on a terminal.
type layerProgress struct {
	out         io.Writer
	title       string
	terminal    bool
	done, total int64 // total is zero if it is not known
	shown       time.Time
}

// openLayer returns the layer's uncompressed stream, and reports on it to out.
func openLayer(layer sourceLayer, title string, out io.Writer) (io.ReadCloser, error) {
	if out == nil {
		return layer.Uncompressed()
	}
	file, isFile := out.(*os.File)
	terminal := isFile && term.IsTerminal(int(file.Fd()))
	p := &layerProgress{out: out, title: title, total: layer.download, terminal: terminal}
	if layer.download == 0 {
		return p.watch(layer.Uncompressed())
	}
	watched, err := partial.CompressedToLayer(download{layer, p})
	if err != nil {
		return nil, err
	}
	return watched.Uncompressed()
}

// A download counts a layer's bytes before they are decompressed, as its size does.
type download struct {
	partial.CompressedLayer
	progress *layerProgress
}

func (d download) Compressed() (io.ReadCloser, error) {
	return d.progress.watch(d.CompressedLayer.Compressed())
}

type watchedStream struct {
	io.ReadCloser
	*layerProgress
}

func (p *layerProgress) watch(stream io.ReadCloser, err error) (io.ReadCloser, error) {
	if err != nil {
		return nil, err
	}
	if !p.terminal {
		fmt.Fprintln(p.out, p.title)
	}
	return watchedStream{stream, p}, nil
}

func (w watchedStream) Read(b []byte) (int, error) {
	n, err := w.ReadCloser.Read(b)
	if w.done += int64(n); time.Since(w.shown) > 100*time.Millisecond {
		w.draw("")
	}
	return n, err
}

func (w watchedStream) Close() error {
	w.draw("\n")
	return w.ReadCloser.Close()
}

func (p *layerProgress) draw(end string) {
	if p.shown = time.Now(); !p.terminal {
		return
	}
	amount := units.HumanSize(float64(p.done))
	if p.total > 0 {
		amount = fmt.Sprintf("%d%% of %s", 100*p.done/p.total, units.HumanSize(float64(p.total)))
	}
	fmt.Fprintf(p.out, "\r%s: %s\x1b[K%s", p.title, amount, end)
}
