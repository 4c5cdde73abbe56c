package main

import (
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"
)

// findTime returns the time that follows a pattern in one of the files in deploy. A bare number is in seconds.
func findTime(t *testing.T, file, pattern string) time.Duration {
	t.Helper()
	text, err := os.ReadFile("../../deploy/" + file)
	found := regexp.MustCompile(pattern + `(\w+)`).FindSubmatch(text)
	if found == nil {
		t.Fatalf("%s has no %s: %v", file, pattern, err)
	}
	if seconds, err := strconv.Atoi(string(found[1])); err == nil {
		return time.Duration(seconds) * time.Second
	}
	duration, err := time.ParseDuration(string(found[1]))
	if err != nil {
		t.Fatal(err)
	}
	return duration
}

func TestTheManifestsOutlastEveryCall(t *testing.T) {
	const queue, cleanUp = 30 * time.Second, 10 * time.Second
	longest, drain := findTime(t, "config.toml", `max_timeout = "`), findTime(t, "config.toml", `drain_time = "`)
	if drain <= longest+queue {
		t.Errorf("a drain of %v can cut short a call of %v", drain, longest)
	}
	grace := findTime(t, "server.yaml", "terminationGracePeriodSeconds: ")
	if pause := findTime(t, "server.yaml", "sleep: {seconds: "); grace < pause+drain+cleanUp {
		t.Errorf("%v leaves too little after a drain of %v for last answers and freeing sandboxes", grace, drain)
	}
}
