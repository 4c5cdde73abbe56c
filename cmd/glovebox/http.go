package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/usertext"
	"github.com/glovebox-sh/glovebox/plugin"
)

const maxBody = 16 << 20

type httpFlags struct {
	method, json, output, user, secret string
	headers, data                      []string
	follow                             bool
	maxTime                            float64
	maxBodyChars                       int
}

func httpCommand(flags *config.Flags) *cobra.Command {
	var h httpFlags
	cmd := &cobra.Command{
		Use:   "http URL",
		Short: "Send one HTTP request through the gate",
		Long: `Send one HTTP request through the gate, and print the result object. Its
messages name the tool's arguments: timeoutMs is -m, saveTo is -o,
followRedirects is -L and maxBodyChars is --max-body-chars.

The exit status is 0 for any response, 404 included, and otherwise 1.`,
		Example: `  glovebox http https://api.github.com/zen
  glovebox http -L -o data.zip https://example.com/data.zip
  glovebox http --allow-net localhost:81 --json '{"id": 1}' http://localhost:81/`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch given := cmd.Flags().Changed; {
			case len(args) != 1:
				return errors.New("name one URL, as in glovebox http https://example.com")
			case given("data") && given("json"):
				return errors.New("-d and --json each give the body; keep one")
			case given("user") && given("secret"):
				return errors.New("-u and --secret each authenticate; keep one")
			case h.output == "-":
				return errors.New("-o needs a file, since stdout carries the result object; " +
					"without -o, the body is in its text or json")
			}
			s, err := flags.Load()
			if err == nil && h.output != "" {
				err = s.CheckWorkspace()
			}
			if err != nil {
				return err
			}
			if given := cmd.Flags().Changed; given("timeout") && !given("max-time") {
				h.maxTime = s.Timeout.Seconds()
			}
			arguments, err := h.arguments(args[0], cmd.Flags().Changed)
			if err != nil {
				return err
			}
			session, err := oneShotSession(s)
			if err != nil {
				return err
			}
			defer session.Close()
			result, err := session.HTTP(interruptible(), plugin.Caller{}, arguments)
			if err != nil {
				return err
			}
			if err := printJSON(result.JSON); err != nil || result.Value.OK {
				return err
			}
			return exitStatus(1)
		},
	}
	f := cmd.Flags()
	f.StringVarP(&h.method, "request", "X", "", "the `METHOD` (default GET, or POST with a body)")
	f.StringArrayVarP(&h.headers, "header", "H", nil, "a `HEADER`, as 'Name: value' (repeatable)")
	f.StringArrayVarP(&h.data, "data", "d", nil, "the `BODY`, or @FILE, or @- for stdin; "+
		"sent as a form unless -H says otherwise (repeatable: joined with &)")
	f.StringVar(&h.json, "json", "", "a JSON `BODY`, or @FILE, or @- for stdin")
	f.BoolVarP(&h.follow, "location", "L", false, "follow redirects")
	f.StringVarP(&h.output, "output", "o", "", "save the body to this workspace `FILE`")
	f.StringVarP(&h.user, "user", "u", "", "basic authentication, as `NAME:PASSWORD`")
	f.StringVar(&h.secret, "secret", "", "authenticate with the config's secret of this `NAME`")
	f.Float64VarP(&h.maxTime, "max-time", "m", 0, "`SECONDS` for the whole request (default 10, or --timeout if given)")
	f.IntVar(&h.maxBodyChars, "max-body-chars", 0, "show `N` characters of the body (default 4000)")
	return cmd
}

// arguments spells curl's flags as the tool's arguments.
func (h httpFlags) arguments(url string, given func(string) bool) (plugin.HTTPArgs, error) {
	headers := map[string]plugin.HeaderValue{}
	args := plugin.HTTPArgs{URL: url, Method: h.method, Headers: headers, FollowRedirects: h.follow, SaveTo: h.output}
	for _, header := range h.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return args, errors.New("a header has no colon; write it as -H 'Name: value'")
		}
		if name = strings.ToLower(name); headers[name] != "" {
			headers[name] += ", "
		}
		headers[name] += plugin.HeaderValue(strings.Trim(value, " \t"))
	}
	var err error
	switch {
	case given("data"):
		args.Method = cmp.Or(h.method, "POST")
		headers["content-type"] = cmp.Or(headers["content-type"], "application/x-www-form-urlencoded")
		args.Body, err = readBody(h.data)
	case given("json"):
		args.Method = cmp.Or(h.method, "POST")
		args.JSON.RawMessage, err = readJSON(h.json)
	}
	if given("max-body-chars") {
		args.MaxBodyChars = new(float64(h.maxBodyChars))
	}
	if given("user") {
		name, password, _ := strings.Cut(h.user, ":")
		args.Auth = plugin.HTTPAuth{Type: "basic", Username: &name, Password: &password}
	}
	if given("secret") {
		args.Auth = plugin.HTTPAuth{Type: "secret", Name: h.secret}
	}
	if given("max-time") || given("timeout") {
		if !(h.maxTime >= 0) { // NaN fails this too.
			return args, errors.New("-m must be a positive number of seconds")
		}
		args.Timeout = new(time.Duration(min(h.maxTime, 1e9) * float64(time.Second)))
	}
	return args, err
}

func readJSON(argument string) (value json.RawMessage, err error) {
	body, err := readBody([]string{argument})
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(usertext.Decode([]byte(body)), &value); err != nil {
		return nil, fmt.Errorf("--json is not JSON: %w", err)
	}
	return value, nil
}

// readBody joins the parts with &, as curl does.
func readBody(parts []string) (string, error) {
	var body []byte
	for i, part := range parts {
		if i > 0 {
			body = append(body, '&')
		}
		text := []byte(part)
		if path, ok := strings.CutPrefix(part, "@"); ok {
			file, err := openInput([]string{path}, "the body")
			if err == nil {
				text, err = io.ReadAll(io.LimitReader(file, int64(maxBody+1-len(body))))
			}
			if err != nil {
				return "", err
			}
		}
		body = append(body, text...)
	}
	if len(body) > maxBody || !utf8.Valid(body) {
		return "", errors.New("a body must be UTF-8 text of at most 16 MiB; send anything else from a program")
	}
	return string(body), nil
}
