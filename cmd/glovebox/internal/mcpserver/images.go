package mcpserver

import (
	"bytes"
	"cmp"
	"fmt"
	"image"
	"image/draw"
	"image/png"
	"math"
	"os"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
)

const (
	// maxMessage is the longest result that Claude Desktop takes.
	maxMessage = 1_000_000
	// maxPixels bounds the memory that decoding a program's picture can take.
	maxPixels = 16 << 20
)

// roomForImages returns how many bytes of PNG fit in a message beside this text and the structured content.
func roomForImages(text string) int {
	const framing = 10_000
	room := maxMessage - framing - maxStructured - len(plainjson.Must(text))
	return room / 4 * 3 // Base64 makes 4 bytes of 3.
}

// inlineFigures returns figures as images of room bytes in all, and markers for those that could not go as they are.
func inlineFigures(paths []string, room int) (images []mcp.Content, markers []string) {
	pictures, order := make([][]byte, len(paths)), make([]int, len(paths))
	for i, path := range paths {
		pictures[i], _ = os.ReadFile(path)
		order[i] = i
	}
	// The smallest go first, and leave the rest of their share to the others.
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(len(pictures[a]), len(pictures[b])) })
	scaled := 0
	for done, i := range order {
		if share := room / (len(order) - done); len(pictures[i]) > share {
			if pictures[i] = scaleToFit(pictures[i], share); pictures[i] != nil {
				scaled++
			}
		}
		room -= len(pictures[i])
	}
	for _, picture := range pictures {
		if picture != nil {
			images = append(images, &mcp.ImageContent{Data: picture, MIMEType: "image/png"})
		}
	}
	if scaled > 0 {
		markers = append(markers, fmt.Sprintf("[figures scaled down to fit: %d; their files are at full size]", scaled))
	}
	if missing := len(paths) - len(images); missing > 0 {
		markers = append(markers, fmt.Sprintf("[figures that could not be shown: %d]", missing))
	}
	return images, markers
}

// scaleToFit returns a smaller PNG of at most size bytes, or nil if it cannot make one.
func scaleToFit(picture []byte, size int) []byte {
	header, err := png.DecodeConfig(bytes.NewReader(picture))
	if err != nil || int64(header.Width)*int64(header.Height) > maxPixels {
		return nil
	}
	decoded, err := png.Decode(bytes.NewReader(picture))
	if err != nil {
		return nil
	}
	original := image.NewRGBA(decoded.Bounds())
	draw.Draw(original, original.Rect, decoded, image.Point{}, draw.Src)
	scale := 1.0
	for range 8 {
		scale *= 0.9 * math.Sqrt(float64(size)/float64(len(picture))) // A file's size goes roughly with the area.
		var smaller bytes.Buffer
		if png.Encode(&smaller, shrink(original, scale)) != nil {
			return nil
		}
		if picture = smaller.Bytes(); len(picture) <= size {
			return picture
		}
	}
	return nil
}

// shrink makes each new pixel the average of those that it covers, so that no thin line is lost.
func shrink(from *image.RGBA, scale float64) *image.RGBA {
	width, height := from.Rect.Dx(), from.Rect.Dy()
	newWidth, newHeight := max(int(float64(width)*scale), 1), max(int(float64(height)*scale), 1)
	to := image.NewRGBA(image.Rect(0, 0, newWidth, newHeight))
	for y := range newHeight {
		for x := range newWidth {
			area := image.Rect(x*width/newWidth, y*height/newHeight, (x+1)*width/newWidth, (y+1)*height/newHeight)
			var sums [4]int
			for row := area.Min.Y; row < area.Max.Y; row++ {
				for i, value := range from.Pix[from.PixOffset(area.Min.X, row):from.PixOffset(area.Max.X, row)] {
					sums[i%4] += int(value)
				}
			}
			for channel, sum := range sums {
				to.Pix[to.PixOffset(x, y)+channel] = uint8(sum / (area.Dx() * area.Dy()))
			}
		}
	}
	return to
}
