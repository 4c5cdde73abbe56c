package unpacked

import (
	"fmt"
	"io"
	"os"

	"github.com/docker/docker/pkg/progress"
	"github.com/docker/docker/pkg/streamformatter"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"golang.org/x/term"
)

// openLayer returns the layer's uncompressed stream, and shows its title on out. On a terminal a download gets a bar.
func openLayer(layer sourceLayer, title string, out io.Writer) (io.ReadCloser, error) {
	if file, isFile := out.(*os.File); isFile && term.IsTerminal(int(file.Fd())) && layer.download > 0 {
		watched, err := partial.CompressedToLayer(download{layer, title, streamformatter.NewProgressOutput(out)})
		if err != nil {
			return nil, err
		}
		return watched.Uncompressed()
	}
	fmt.Fprintln(out, title)
	return layer.Uncompressed()
}

// A download counts a layer's bytes before they are decompressed, as its size does.
type download struct {
	sourceLayer
	title string
	bar   progress.Output
}

func (d download) Compressed() (io.ReadCloser, error) {
	stream, err := d.sourceLayer.Compressed()
	if err != nil {
		return nil, err
	}
	return progress.NewProgressReader(stream, d.bar, d.download, "", d.title), nil
}
