package e2e

import "testing"

func TestAnInterpreterTakesNewPackages(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	x := u.newIndex()
	x.wheel("base", "1.0")
	x.wheel("base", "2.0")
	c := u.serve()
	cell := func(code string, packages ...string) result {
		return c.call("repl", args{"code": code, "packages": packages})
	}
	cell("total = 41").succeeds()
	cell("import base; print(total, base.version)", "base==1.0").is("41 1.0\n")
	cell("print(total, base.version)").is("41 1.0\n")
	cell("import base; print('total' in dir(), base.version)", "base==2.0").
		succeeds("False 2.0\n", "variables are gone, because it had to restart for another version of base")
}
