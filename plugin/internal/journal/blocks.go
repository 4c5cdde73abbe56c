package journal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
)

// blockSize is the unit in which files are compared, and the least that one is taken to cost.
const blockSize = 4096

// A span is a file's bytes from one offset up to another.
type span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// extend adds a span to others that begin no later, and joins it to the last if they touch.
func extend(spans []span, next span) []span {
	if last := len(spans) - 1; last >= 0 && spans[last].To >= next.From {
		spans[last].To = max(spans[last].To, next.To)
		return spans
	}
	return append(spans, next)
}

// differences returns the blocks in which two files differ. Holes are not read, and a file has zeros past its end.
func differences(a, b *os.File, size int64) ([]span, error) {
	all := span{0, size}
	data := slices.Concat(dataIn(a, all), dataIn(b, all))
	slices.SortFunc(data, func(x, y span) int { return cmp.Compare(x.From, y.From) })
	var found []span
	first, second := make([]byte, min(size, 64*blockSize)), make([]byte, min(size, 64*blockSize))
	var at int64
	for _, each := range data {
		for at = max(at, each.From); at < each.To; {
			n := min(int64(len(first)), each.To-at)
			if err := errors.Join(readPadded(a, first[:n], at), readPadded(b, second[:n], at)); err != nil {
				return nil, err
			}
			for i := int64(0); i < n; i += blockSize {
				if end := min(i+blockSize, n); !bytes.Equal(first[i:end], second[i:end]) {
					found = extend(found, span{at + i, at + end})
				}
			}
			at += n
		}
	}
	return found, nil
}

func readPadded(f *os.File, buffer []byte, at int64) error {
	n, err := f.ReadAt(buffer, at)
	if errors.Is(err, io.EOF) {
		clear(buffer[n:])
		return nil
	}
	return err
}

// copySpans makes target as long as size, and equal to source in some spans. Where source has a hole, so has target.
// It copies in parts, so that it can be stopped. The system shares the blocks where the disk can.
func copySpans(ctx context.Context, target, source *os.File, spans []span, size int64) error {
	info, err := target.Stat()
	if err != nil {
		return err
	}
	for _, each := range spans {
		each.To = min(each.To, size)
		at := each.From
		for _, data := range append(dataIn(source, each), span{each.To, each.To}) {
			hole := span{at, min(data.From, info.Size())}
			if hole.From < hole.To && punchHole(target, hole) != nil {
				data.From = at // The disk has no holes, so the zeros are copied.
			}
			if err := copyData(ctx, target, source, data); err != nil {
				return err
			}
			at = data.To
		}
	}
	return target.Truncate(size)
}

func copyData(ctx context.Context, target, source *os.File, data span) error {
	const part = 64 << 20
	for at := data.From; at < data.To; at += part {
		if at > data.From && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		_, sourceErr := source.Seek(at, io.SeekStart)
		_, targetErr := target.Seek(at, io.SeekStart)
		if err := errors.Join(sourceErr, targetErr); err != nil {
			return err
		}
		if _, err := io.CopyN(target, source, min(part, data.To-at)); err != nil {
			return err
		}
	}
	return nil
}
