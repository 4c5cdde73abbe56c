//go:build unix

package mcpserver_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestCellsRunInTheOrderSent(t *testing.T) {
	t.Parallel()
	w := dial(t, serve(t, "native"))
	w.call(1, "repl", object{"code": "import time; time.sleep(600)", "name": "other", "timeout_ms": 600000})
	w.call(2, "repl", object{"code": "count = 0"})
	const cells = 40
	for i := range cells {
		// A long message takes longer to decode, so the next would overtake it.
		padding := strings.Repeat("# padding\n", (i+1)%2*10_000)
		w.call(10+i, "repl", object{"code": fmt.Sprintf("%sassert count == %d; count += 1", padding, i)})
	}
	for range cells + 1 {
		contains(t, w.read(), `"exitCode":0`)
	}

	// A call that is cancelled while it waits neither runs nor holds up the next.
	w.call(3, "repl", object{"code": "ran = True", "name": "other"})
	w.call(4, "repl", object{"code": "print('ran:', 'ran' in dir())", "name": "other"})
	for _, id := range []int{3, 1} {
		w.write(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id))
		contains(t, w.read(), fmt.Sprintf(`"id":%d,`, id))
	}
	contains(t, w.read(), "ran: False")
}
