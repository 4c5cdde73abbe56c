package fetch

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestMaskingIgnoresEncodingAndChunking(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	alphabet := []rune(`abXY019/+=%\"&<é界`)
	for range 200 {
		value := "k"
		for range 11 + random.IntN(20) {
			value += string(alphabet[random.IntN(len(alphabet))])
		}
		client := New(nil, map[string]Secret{"k": {Value: value}, "short": {Value: value[:8]}, "empty": {}})
		quoted, _ := json.Marshal(value)
		requoted, _ := json.Marshal(string(quoted))
		padded := []byte("user:"[random.IntN(3):] + value + "tail")
		for _, echo := range []string{
			value, string(quoted), string(requoted), strings.ReplaceAll(string(quoted), "/", `\/`),
			strconv.QuoteToASCII(value),
			url.QueryEscape(value), url.PathEscape(value), url.QueryEscape(url.QueryEscape(value)),
			html.EscapeString(value),
			base64.StdEncoding.EncodeToString(padded), base64.RawURLEncoding.EncodeToString(padded),
			url.QueryEscape(base64.StdEncoding.EncodeToString(padded)), strings.ToUpper(hex.EncodeToString(padded)),
		} {
			text := "k%6 " + echo + " and " + echo
			want := client.Mask(text)
			if strings.Count(want, "[secret:k]") != 2 || !strings.HasPrefix(want, "k%6 ") {
				t.Fatalf("%q in %q became %q", value, text, want)
			}
			var got bytes.Buffer
			w := &maskWriter{masker: client.masker(), to: &got}
			for rest := text; rest != ""; {
				n := min(1+random.IntN(9), len(rest))
				_, _ = w.Write([]byte(rest[:n]))
				rest = rest[n:]
			}
			if err := w.end(); err != nil || got.String() != want {
				t.Fatalf("streamed %q, whole %q, error %v", got.String(), want, err)
			}
		}
	}
}

func TestMaskingUTF16(t *testing.T) {
	client := New(nil, map[string]Secret{"k": {Value: "hunter2"}})
	if got := client.Mask("\x00h\x00u\x00n\x00t\x00e\x00r\x002"); got != "\x00"+interleaveNUL("[secret:k]") {
		t.Errorf("got %q", got)
	}
}

// Whatever surrounds a secret, it is replaced, and a stream is masked as the whole is wherever it is divided.
func FuzzMasker(f *testing.F) {
	f.Add([]byte("hunter2"), "hunt", "%68unter2", uint8(2))
	f.Add([]byte("aabaab"), "aab", "aab", uint8(0))
	f.Fuzz(func(t *testing.T, seed []byte, before, after string, size uint8) {
		// No letter of the marker is in the secret, so the marker cannot spell it.
		const alphabet = `abXY019/+=%\"&<`
		value := "ab"
		for _, b := range seed[:min(len(seed), 16)] {
			value += string(alphabet[int(b)%len(alphabet)])
		}
		m := newMasker(map[string]Secret{"k": {Value: value}})
		text := []byte(before + value + after)
		whole, held := m.mask(nil, text, true)
		if len(held) > 0 || bytes.Contains(whole, []byte(value)) || !bytes.Contains(whole, []byte("[secret:k]")) {
			t.Fatalf("%q in %q became %q, with %q held back", value, text, whole, held)
		}
		var streamed bytes.Buffer
		w := &maskWriter{masker: m, to: &streamed}
		for part := range slices.Chunk(text, 1+int(size)) {
			_, _ = w.Write(part)
		}
		if err := w.end(); err != nil || !bytes.Equal(streamed.Bytes(), whole) {
			t.Errorf("%q in %q: streamed %q, whole %q, error %v", value, text, streamed.Bytes(), whole, err)
		}
	})
}
