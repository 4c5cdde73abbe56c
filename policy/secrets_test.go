package policy

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"
)

// In these cases § is a secret, and in what is wanted it is HiddenValue.
var maskCases = []struct{ file, text, want string }{
	{".env", "PORT=3000\nAPI_KEY=§\n", ""},
	{".env", "export db_password = '§' # ours\r\nA=1\r\n", ""},
	{".env", "\ufeffTOKEN=§", "TOKEN=§"},
	{".env", "A=1\rTOKEN=§\rB=2", ""},
	{".env", "SECRET=§ # §\nB=2", "SECRET=§\nB=2"},
	{".env", "SECRET=#§", "SECRET=§"},
	{".env", "# OLD_TOKEN=§\n# Keys: see the wiki\n", ""},
	{".env", "KEY=\"§\n§\n§\"\nPORT=1\n", ""},
	{".env", "# KEY=\"§\nB_KEY=\"§\"\n", "# KEY=§\nB_KEY=\"§\"\n"},
	{".env", "CREDENTIALS: §\n", ""},
	{".env", "KEY=\nTOKEN=${OTHER}\nPASS=\"\"\nBYPASS=true\nSECRET= # fill in\n", ""},
	{".env", "VITE_API_KEY=public\nNEXT_PUBLIC_TOKEN=public\n", ""},
	{".env", "URL=postgres://app:§@db.example.test/app\n", ""},
	{".env", "URL=amqp://a:§/§@§@mq.example.test:5672/v", "URL=amqp://a:§@mq.example.test:5672/v"},
	{".env", "URLS=a://u:§@far.test,a://u:dev@localhost:1\n", ""},
	{".env", "URL=postgres://app:dev@127.0.0.1:5432/app\n", ""},
	{".env", "URL=postgres://app:§@localhost.example.test\n", ""},
	{".env", "DB=Server=x;Password=§;Port=1\nJ=jdbc:x://h/d?user=a&password=§\n", ""},
	{".env", "PEM=\"-----BEGIN RSA PRIVATE KEY-----\n§\n§\n-----END RSA PRIVATE KEY-----\"\n", ""},
	{".env", "GH=ghp_§§\nAI=sk-§§\nNAME=task-0123456789abcdefgh\n", "GH=§\nAI=§\nNAME=task-0123456789abcdefgh\n"},
	{".npmrc", "registry=https://r.test:4873/@a\n//keys.test/:_authToken=§\n_auth=§\nalways-auth=yes\n", ""},
	{".npmrc", "//r.test/:_authToken=${NPM_TOKEN}\n//keys.test/:username=me\n", ""},
	{".pypirc", "[pypi]\nusername = __token__\npassword: §\n", ""},
	{".netrc", "machine a.test login me password §\nmachine b.test\n\tpassword\n\t§\n", ""},
	{GitConfig, "[remote \"o\"]\n\turl = https://x-access-token:§@h.test/r\n", ""},
	{GitConfig, "[remote \"o\"]\n\turl = https://§§@h.test/r\n", "[remote \"o\"]\n\turl = https://§@h.test/r\n"},
	{GitConfig, "[http \"https://h.test/\"] extraHeader = A: basic §\n",
		"[http \"https://h.test/\"] extraHeader = §\n"},
	{GitConfig, "[http]\n\textraheader = §\\\n§\n[core]\n", ""},
	{GitConfig, "[credential]\n\thelper = \"!f() { echo password=§; }; f\"\n", ""},
	{GitConfig, "[user]\n\tsigningKey = ABC\n[branch \"fix-password\"]\n\turl = git@h.test:r\n", ""},
}

const aSecret = "s3cr3tV4lu3"

func TestMask(t *testing.T) {
	for _, c := range maskCases {
		if c.want == "" {
			c.want = c.text
		}
		got := Mask(c.file, strings.ReplaceAll(c.text, "§", aSecret))
		if want := strings.ReplaceAll(c.want, "§", HiddenValue); got != want {
			t.Errorf("%s %q:\ngot  %q\nwant %q", c.file, c.text, got, want)
		}
	}
}

func TestMaskReadsWhatPowerShellSaves(t *testing.T) {
	var text []byte
	for _, unit := range utf16.Encode([]rune("\ufeffPORT=1\r\nKEY=" + aSecret + "\r\n")) {
		text = append(text, byte(unit), byte(unit>>8))
	}
	if got := Mask(".env", string(text)); got != "PORT=1\r\nKEY="+HiddenValue+"\r\n" {
		t.Errorf("got %q", got)
	}
}

func TestNoSecretSurvivesAmongRandomLines(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 5000 {
		text := ""
		for range 1 + random.IntN(6) {
			quote := pick("", "", `"`, "'", "`")
			text += pick(
				pick("", "export ", "# ", "\t")+pick("API_KEY", "token", "Db.Pass")+pick("=", " = ")+
					quote+pick("", "a b", "#", "=", "界")+aSecret+pick("", " x", "$y", "#z")+quote+pick("", " # it's"),
				"URL=x://u:"+aSecret+pick("", "@", "/", ":")+"@h.test",
				pick("PORT=1", "# it's \"odd", "", `A="b"`, "KEY=", `KEY="`, "[section]", "\xff"),
			) + pick("\n", "\r\n")
		}
		got := Mask(".env", text)
		if strings.Contains(got, aSecret) || strings.Count(got, "\n") != strings.Count(text, "\n") {
			t.Fatalf("%q became %q", text, got)
		}
	}
}

func TestMayHoldSecrets(t *testing.T) {
	for name, want := range map[string]bool{
		".env": true, ".ENV": true, ".env.local": true, ".npmrc": true, ".pypirc": true, ".netrc": true,
		".env.example": false, ".env.local.sample": false, ".envrc": false, "env": false,
	} {
		if MayHoldSecrets(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}

func TestUnmask(t *testing.T) {
	const real = "[remote \"o\"]\n\turl = https://u:" + aSecret + "@h.test/r\n[http]\n\textraheader = " + aSecret + "\n"
	shown := Mask(GitConfig, real)
	if got, ok := Unmask(real, shown+"[user]\n\tname = A\n"); !ok || got != real+"[user]\n\tname = A\n" {
		t.Errorf("got %q, %v", got, ok)
	}
	for _, edited := range []string{
		strings.Replace(shown, "h.test", "other.test", 1),
		shown + "\textraheader = " + HiddenValue + "\n",
	} {
		if got, ok := Unmask(real, edited); ok {
			t.Errorf("%q became %q", edited, got)
		}
	}
}

func FuzzMask(f *testing.F) {
	for _, c := range maskCases {
		f.Add(c.file, strings.ReplaceAll(c.text, "§", "x"))
	}
	f.Fuzz(func(t *testing.T, file, before string) {
		isWide := strings.HasPrefix(before, "\xff\xfe") || strings.HasPrefix(before, "\xfe\xff")
		if isWide || strings.Contains(before, aSecret) {
			t.Skip("the text is UTF-16, or has the secret where it is none")
		}
		text := before + "\n\nAPI_KEY=" + aSecret + "\n"
		got := Mask(file, text)
		if strings.Contains(got, aSecret) || strings.Count(got, "\n") != strings.Count(text, "\n") {
			t.Errorf("%q became %q", text, got)
		}
	})
}

// Whatever a program puts around the lines of a stand-in, the next stand-in has no secret either.
func FuzzUnmask(f *testing.F) {
	f.Add("[user]\n\tname = \\\n", "")
	f.Add("key = \"", "\"\n")
	f.Add("\xff\xfe", "")
	f.Fuzz(func(t *testing.T, before, after string) {
		const real = "\turl = https://u:" + aSecret + "@h.test/r\n\textraheader = " + aSecret + "\n"
		merged, ok := Unmask(real, before+Mask(GitConfig, real)+after)
		if ok && !strings.Contains(before+after, aSecret) && strings.Contains(Mask(GitConfig, merged), aSecret) {
			t.Errorf("%q is shown as %q", merged, Mask(GitConfig, merged))
		}
	})
}
