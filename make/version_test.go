// Package make_test checks the Makefile.
package make_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"redrive/internal/testkit/assert"
)

// apt refuses to install a version that sorts lower, and commit hashes have no order.
func TestUntaggedVersionsRiseWithEachCommit(t *testing.T) {
	makefile, repository := assert.Must(filepath.Abs("../Makefile")), t.TempDir()
	run := func(date, program string, args ...string) string {
		t.Helper()
		command := exec.CommandContext(t.Context(), program, args...)
		command.Dir = repository
		command.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_COMMITTER_DATE=" + date}
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", command, err, output)
		}
		return string(output)
	}
	run("", "git", "init")
	// The second commit is the later one, though its local time is earlier.
	for _, commit := range []struct{ date, stamp string }{
		{"2027-01-04T12:00:00+02:00", "20270104100000"},
		{"2027-01-04T09:00:00-05:00", "20270104140000"},
	} {
		run(commit.date, "git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m", "Change")
		want := regexp.MustCompile(fmt.Sprintf(`main\.release=0\.0\.0\+%s\.[0-9a-f]+'`, commit.stamp))
		if recipe := run("", "make", "-n", "-f", makefile, "build"); !want.MatchString(recipe) {
			t.Errorf("want %s in %s", want, recipe)
		}
	}
}
