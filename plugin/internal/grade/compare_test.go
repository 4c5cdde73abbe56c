package grade

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestComparisons(t *testing.T) {
	tokens := func(tolerance float64) Args { return Args{Compare: "tokens", Tolerance: tolerance} }
	kattis := func(flags string) Args { return Args{Cases: []Case{{ValidatorFlags: strings.Fields(flags)}}} }
	compareLines, compareExactly, untokenized := Args{}, Args{Compare: "exact"}, Args{Tolerance: 0.1}
	long := strings.Repeat("a", 500)
	for _, c := range []struct {
		args                Args
		expected, got, want string
	}{
		{compareLines, "\ufeffa\r\n\r\nb \r\n\r\n", "a\t\n\nb", ""},
		{compareLines, "", " \n\n", ""},
		{compareLines, "a\nb", "a\n b", `line 2: expected "b", got " b"`},
		{compareLines, "a\n\nb", "a\nb", `line 2: expected "", got "b"`},
		{compareLines, "a\nb", "a", `line 2: expected "b", got the end of the output`},
		{compareLines, "", "\x1b[2J", `line 1: expected the end of the output, got "\x1b[2J"`},
		{compareLines, long + "b", long + "c", `line 1: expected …"` + long[:40] + `b", got …"` + long[:40] + `c"`},
		{compareExactly, "a\n", "a\n", ""},
		{compareExactly, "a\n", "a", `line 1: expected "a\n", got "a"`},
		{untokenized, "1.0", "2.0", `line 1: expected "1.0", got "2.0"`},
		{
			untokenized, "1.0", "1.1",
			`line 1: expected "1.0", got "1.1"; that is within tolerance, which applies only with compare: "tokens"`,
		},
		{tokens(0), "1 2\n3", "1.0\n2e0   +3\n", ""},
		{tokens(0), "0.1", "0.10001", `token 1: expected "0.1", got "0.10001"`},
		{tokens(1e-6), "x 0.5 1e9", "x 0.500001 1000000100", ""},
		{tokens(1e-6), "0.5", "0.500002", `token 1: expected "0.5", got "0.500002"`},
		{tokens(1e-6), "1", "nan", `token 1: expected "1", got "nan"`},
		{tokens(1e-6), "1", "1e999999999", `token 1: expected "1", got "1e999999999"`},
		{
			tokens(1e-6), "100000000000000000000", "100000000000000000001",
			`token 1: expected "100000000000000000000", got "100000000000000000001"`,
		},
		{kattis(""), "Yes 1\n", "yES\n\n1", ""},
		{kattis(""), "1", "1.0", `token 1: expected "1", got "1.0"`},
		{kattis("case_sensitive"), "Yes", "yes", `token 1: expected "Yes", got "yes"`},
		{kattis("space_change_sensitive"), "a b\n", "a  b\n", `token 2: expected " ", got "  "`},
		{kattis("float_tolerance 1e-2"), "1000 0", "1.005e3 0.009", ""},
		{kattis("float_absolute_tolerance 1e-2"), "1000", "1005", `token 1: expected "1000", got "1005"`},
		{kattis("float_relative_tolerance 1e-2"), "0", "0.009", `token 1: expected "0", got "0.009"`},
		{kattis("float_tolerance 1e-2"), "1", "nan", `token 1: expected "1", got "nan"`},
	} {
		compare, err := Submission{Args: c.args}.comparison(append(c.args.Cases, Case{})[0])
		if err != nil {
			t.Fatal(err)
		}
		output, difference := compare.stream(strings.NewReader(c.expected))
		_, _ = io.Copy(output, iotest.OneByteReader(strings.NewReader(c.got)))
		if got, _ := difference(); got != c.want {
			t.Errorf("%.20q against %.20q: got %q, want %q", c.expected, c.got, got, c.want)
		}
	}
}
