package packages

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// maxKeys bounds the keys of one table, and the different tables of one file. The decoder compares each key with all
// its siblings, so a file of many would take minutes.
const maxKeys = 1000

// CheckTOMLSize refuses a text that would be slow to decode. It leaves faults of syntax to the decoder.
func CheckTOMLSize(text []byte) error {
	var parser unstable.Parser
	parser.Reset(text)
	tables, keys := map[string]bool{}, 0
	for parser.NextExpression() {
		if expression := parser.Expression(); expression.Kind == unstable.KeyValue {
			keys++
			if widestTable(expression.Value()) > maxKeys {
				keys = maxKeys + 1
			}
		} else {
			var name []byte
			for part := expression.Key(); part.Next(); {
				name = append(append(name, part.Node().Data...), 0)
			}
			tables[string(name)], keys = true, 0
		}
		if keys > maxKeys || len(tables) > maxKeys {
			return fmt.Errorf("it is over the limit of %d tables, or keys in a table", maxKeys)
		}
	}
	return nil
}

// widestTable returns the most keys of any inline table in a value.
func widestTable(value *unstable.Node) (widest int) {
	keys := 0
	for children := value.Children(); children.Next(); keys++ {
		widest = max(widest, widestTable(children.Node()))
	}
	if value.Kind == unstable.InlineTable {
		return max(widest, keys)
	}
	return widest
}

// ExplainTOML returns the line and the cause of an error in decoding TOML. The line is 0 if it is not known.
func ExplainTOML(err error) (line int, cause string) {
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ = bad.Position()
	}
	cause = strings.TrimPrefix(err.Error(), "toml: ")
	if strings.HasPrefix(cause, "cannot ") { // It goes on to name Go's types.
		cause = "the value is of the wrong kind"
	}
	return line, inert.LineOf(cause, 200)
}
