package plainjson

import (
	"bufio"
	"bytes"
	"errors"
)

// MaxLine is the limit on a line that holds one message.
const MaxLine = 16 << 20

// TrimLine drops the space around a line, and a byte order mark, which files that were joined with cat keep.
func TrimLine(text []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))) }

// ReadLine returns the next line, trimmed. Of one that is over MaxLine, it keeps just enough to show that.
func ReadLine(r *bufio.Reader) (text []byte, err error) {
	const room = MaxLine + len("\ufeff\r\n")
	var read bytes.Buffer // It grows in fewer steps than append would.
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		if text, err = r.ReadSlice('\n'); read.Len() <= room {
			read.Write(text)
		}
	}
	if read.Len() > room {
		return read.Bytes(), err
	}
	return TrimLine(read.Bytes()), err
}
