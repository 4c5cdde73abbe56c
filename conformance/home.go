package conformance

import (
	"context"

	"github.com/glovebox-sh/glovebox/policy"
)

func init() { addCases(homeCases) }

func (c *testCase) keepHome() {
	c.policy.Mode, c.config.Home = policy.WorkspaceWrite, func(context.Context) string { return "home" }
}

var homeCases = cases{
	"a lasting home is seen in one mode, and its packages are imported": func(c *testCase) {
		c.keepHome()
		c.ok(`
import os, site
os.makedirs(site.USER_SITE)
open(site.USER_SITE + "/mine.py", "w").write("answer = 42")`)
		c.prints("import mine; print(mine.answer)", "42")
		c.policy.Mode = policy.ReadOnly
		c.prints("import os; print(os.listdir(os.environ['HOME']))", "[]")
	},
}
