package unpacked

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/docker/docker/pkg/progress"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"golang.org/x/term"
)

// applyLayer adds a layer to the tree, and shows its title on out. On a terminal a download gets a bar.
func (t *tree) applyLayer(ctx context.Context, layer sourceLayer, title string, out io.Writer) error {
	source := layer.Layer
	if file, isFile := out.(*os.File); isFile && term.IsTerminal(int(file.Fd())) && layer.download > 0 {
		source, _ = partial.CompressedToLayer(download{layer, title, out}) // It cannot fail.
		defer fmt.Fprintln(out)
	} else {
		fmt.Fprintln(out, title)
	}
	stream, err := source.Uncompressed()
	if err != nil {
		return err
	}
	defer stream.Close()
	return t.apply(ctx, stream, layer.diffID.String())
}

// A download counts a layer's bytes before they are decompressed, as its size does.
type download struct {
	sourceLayer
	title string
	out   io.Writer
}

func (d download) Compressed() (io.ReadCloser, error) {
	stream, err := d.sourceLayer.Compressed()
	if err != nil {
		return nil, err
	}
	return progress.NewProgressReader(stream, d, d.download, "", ""), nil
}

func (d download) WriteProgress(p progress.Progress) error {
	bar := &jsonmessage.JSONProgress{Current: p.Current, Total: p.Total}
	_, err := fmt.Fprintf(d.out, "\r%s %s\x1b[K", d.title, bar)
	return err
}
