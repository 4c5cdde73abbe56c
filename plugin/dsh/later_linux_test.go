package dsh_test

import (
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestUnderAFakeOfLaterDSH(t *testing.T) {
	t.Parallel()
	testenv.Backend(t, "native")
	h := bare(t)
	h.env = append(h.env, "GLOVEBOX="+testenv.Binary(t))
	contains(t, h.run("node", "--test-reporter=tap", abs(t, "testdata/later.test.js")), "# pass 12\n")
}
