package plugin_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWorkersHaveWhatCellsDefined(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	d.cell(nil, code(`from __future__ import annotations
import dataclasses, enum, functools, multiprocessing, threading, xml.dom.minidom
from collections import namedtuple
def work(n): return "first version"
Pair = namedtuple("Pair", "a b")
lock, step = threading.Lock(), 1
Kind = enum.Enum("Kind", "EVEN ODD")
@dataclasses.dataclass
class Box:
    pair: NotDefined
    kind: Kind = Kind.ODD
print("ran once")`))
	d.cell(nil, code(`if step:
    @functools.lru_cache
    def work(n, step=step): return lock if n < 0 else Box(Pair(n * factor + step, xml.dom.minidom.Text.__name__))
else:
    def work(n): return "the branch not taken"
factor, step = 10, 2
1 / 0
def work(n): return "never reached"`))
	for _, method := range []string{"spawn", "forkserver"} {
		d.cell(nil, code("pool = multiprocessing.get_context('"+method+"').Pool(1)"))
		got := d.cell(nil, code("print(pool.map(work, [4]))"))
		if got.Stdout.Text != "[Box(pair=Pair(a=41, b='Text'), kind=<Kind.ODD: 2>)]\n" {
			t.Errorf("%s: got %s%s", method, got.Stdout.Text, got.Stderr.Text)
		}
		d.cell(nil, code("def late_"+method+"(): pass\nwith pool: pool.apply(late_"+method+")"),
			"define it before the pool is made")
	}
}

func TestAnEditedModuleIsPointedOut(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	const note = "mine changed on disk"
	d.cell(nil, code("open('mine.py', 'w').write('value = 1')\nimport importlib, mine"))
	for _, step := range []struct {
		edit, code, want string
		noted            bool
	}{
		{"", "mine.value", "1\n", false},
		{"value = 22", "import mine; mine.value", "1\n", true},
		{"", "importlib.reload(mine).value", "22\n", false},
		{"value = 333", "importlib.reload(mine).value", "333\n", false},
	} {
		if step.edit != "" {
			if err := os.WriteFile(filepath.Join(d.workspace, "mine.py"), []byte(step.edit), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		got := d.cell(nil, code(step.code))
		if got.Stdout.Text != step.want || strings.Contains(strings.Join(got.Notes, ""), note) != step.noted {
			t.Errorf("%+v: got %q, %q", step, got.Stdout.Text, got.Notes)
		}
	}
}
