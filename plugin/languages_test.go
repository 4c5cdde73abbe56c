package plugin_test

import (
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
)

// Each program adds its input to its argument, by a recursion of that depth.
func TestLanguages(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ language, tool, depth, code string }{
		{"python", "python3", "100000", "import os, sys\nsys.setrecursionlimit(10**6)\n" +
			"f = lambda n: max(map(f, [n - 1])) + 1 if n > 99700 else f(n - 1) + 1 if n else int(sys.argv[1])\n" +
			"print(f(int(os.read(0, os.fstat(0).st_size))))"},
		{"c", "gcc", "1000000", "#include <stdio.h>\n#include <stdlib.h>\n" +
			"int f(int n) { volatile char pad[32] = {1}; return n ? f(n - 1) + pad[0] : 0; }\n" +
			`int main(int, char **v) { int n; scanf("%d", &n); printf("%d", f(n) + atoi(v[1])); }`},
		{"cpp", "g++", "1000000", "#include <bits/stdc++.h>\n" +
			"int f(int n) { volatile char pad[32] = {1}; return n ? f(n - 1) + pad[0] : 0; }\n" +
			"int main(int, char **v) { int n; std::cin >> n; std::cout << f(n) + atoi(v[1]); }"},
		{"go", "go", "1000000", "package main\nimport (\"fmt\"; \"os\")\n" +
			"func f(n int) int { if n == 0 { return 0 }; return f(n-1) + 1 }\n" +
			"func main() { var n, m int; fmt.Scan(&n); fmt.Sscan(os.Args[1], &m); fmt.Print(f(n) + m) }"},
		{"rust", "rustc", "1000000",
			"fn f(n: u32) -> u32 { if n == 0 { 0 } else { std::hint::black_box(f(n - 1)) + 1 } }\n" +
				"fn main() { let number = |s: String| s.trim().parse::<u32>().unwrap();\n" +
				"let n = number(std::io::stdin().lines().next().unwrap().unwrap());\n" +
				`print!("{}", f(n) + number(std::env::args().nth(1).unwrap())) }`},
		{"java", "javac", "100000", "class Deep { static int f(int n) { return n == 0 ? 0 : f(n - 1) + 1; } }\n" +
			"public class Sum { public static void main(String[] a) {\n" +
			"System.out.print(Deep.f(new java.util.Scanner(System.in).nextInt()) + Integer.parseInt(a[0])); } }"},
		{"javascript", "node", "100000", "const f = n => n && f(n - 1) + 1\n" +
			"console.log(f(+require('fs').readFileSync(0)) + +process.argv[2])"},
		{"bash", "bash", "100", "f() { ((n-- > 0)) && ((++sum)) && f; }; read n; sum=$1; f; echo $sum"},
	} {
		t.Run(c.language, func(t *testing.T) {
			t.Parallel()
			testenv.Tool(t, c.tool)
			if c.language == "go" {
				testenv.Extended(t) // It compiles its standard library.
			}
			d, want := newDesk(t, withUserTools), c.depth[:len(c.depth)-1]+"7"
			call := object{"language": c.language, "code": c.code, "cases": []object{
				{"stdin": c.depth + "\n", "args": []string{"7"}, "stdout": want},
				{"stdin": "1\n", "args": []string{"1"}, "stdout": "3"},
			}}
			if control, _ := d.grade(object{"code": "pass"}); control.Sandbox.Enforcement == "full" {
				call["memory"] = "128MiB"
			}
			if got, text := d.grade(call); got.Passed != 1 || got.Verdict != "wrong_output" || got.Score != 0.5 {
				t.Error(text)
			}
			call["code"] = "mistake ( here"
			got, text := d.grade(call)
			isCompiled, verdict := plugin.Languages(nil)[c.language].Compile != nil, "failed"
			if isCompiled {
				verdict = "compile_error"
			}
			if got.Verdict != verdict || isCompiled == (got.Compile == "") {
				t.Error(text)
			}
		})
	}
}

func withUserTools(c *plugin.Config) {
	c.Backend = native.New(native.Options{StateDir: c.StateDir, UserTools: true})
}

func TestAConfiguredLanguageIsCompiledOnce(t *testing.T) {
	t.Parallel()
	d := newDesk(t, func(c *plugin.Config) {
		c.Languages = map[string]plugin.Language{
			"dice": {
				File: "a.txt", Compile: []string{"sh", "-c", "od -N8 /dev/urandom >b"}, Run: []string{"cat", "b"},
			},
			"absent": {File: "a.txt", Compile: []string{"no-such-compiler"}, Run: []string{"true"}},
		}
	})
	rolls := map[string]bool{}
	for _, code := range []string{"one", "one", "two"} {
		got, _ := d.grade(object{"language": "dice", "code": code, "cases": make([]object, 3)})
		for _, c := range got.Cases {
			rolls[c.Stdout.Text] = true
		}
	}
	if len(rolls) != 2 {
		t.Errorf("two programs were compiled to %v", rolls)
	}
	for _, arguments := range []object{{"language": "absent", "code": "x"}, {"argv": []string{"no-such-compiler"}}} {
		_, err := d.try(plugin.Call{Tool: "grade"}, arguments)
		d.refuses(err, "unavailable", "has no no-such-compiler")
	}
}

func TestValidators(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	const header = "import sys\nn, answer = (int(open(name).read()) for name in sys.argv[1:3])\n"
	checker := object{"code": header + `
if (got := int(input())) % n == answer: sys.exit(42)
open(sys.argv[3] + "judgemessage.txt", "w").write(f"{got} leaves {got % n}")
sys.exit(43)`}
	interactor := object{"code": header + `
for _ in range(n):
    guess = int(input())
    print((guess > answer) - (guess < answer))
    if guess == answer: sys.exit(42)
print("too many guesses", file=sys.stderr)
sys.exit(43)`}
	const search = "guess = 0\nwhile print(guess) or input() != '0': guess += "
	for _, c := range []struct {
		role          string
		program       object
		code          string
		verdict, says string
	}{
		{"checker", checker, "print(int(input()) + 3)", "passed", ""},
		{"checker", checker, "print(4)", "wrong_output", "4 leaves 4"},
		{"checker", checker, "print(8); exit(1)", "failed", ""},
		{"checker", checker, "import glob; print(len(glob.glob('/tmp/**/answer', recursive=True)) and 3)",
			"wrong_output", ""},
		{"interactor", interactor, search + "1", "passed", ""},
		{"interactor", interactor, search + "2", "wrong_output", "too many guesses"},
		{"interactor", interactor, "1 / 0", "failed", "ZeroDivisionError"},
		{"interactor", interactor, "input()", "time_limit", ""},
	} {
		call := object{"code": c.code, c.role: c.program, "cases": []object{{"stdin": "5", "stdout": "3"}}}
		if c.verdict == "time_limit" {
			call["timeout_ms"] = 300
		}
		if got, text := d.grade(call); got.Verdict != c.verdict || !strings.Contains(text, c.says) {
			t.Errorf("%s of %q: want %s and %q, got %s", c.role, c.code, c.verdict, c.says, text)
		}
	}
	for says, program := range map[string]object{
		"exit code: 0": {"code": "pass"}, "does not compile": {"language": "c", "code": "mistake"},
	} {
		_, err := d.try(plugin.Call{Tool: "grade"}, object{"code": "pass", "checker": program})
		d.refuses(err, "invalid", says)
	}
}
