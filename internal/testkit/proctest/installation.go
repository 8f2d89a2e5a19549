package proctest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
)

// Installation is a configuration file and a database, which any number of processes share.
type Installation struct {
	t      testing.TB
	binary string
	env    []string
}

// Install writes a configuration: TOML that continues the [console] table. Behind a proxy,
// consoleURL is the proxy's address; otherwise it is empty. Every process gets the variables in env.
func Install(t testing.TB, databaseURL, consoleURL, config string, env ...string) *Installation {
	t.Helper()
	path, err := binary()
	assert.NoError(t, err)
	if consoleURL != "" {
		config = fmt.Sprintf("url = %q\n%s", consoleURL, config)
	}
	file := filepath.Join(t.TempDir(), "redrive.toml")
	assert.NoError(t, os.WriteFile(file, []byte("[hooks]\nlisten = \"127.0.0.1:0\"\n[console]\nlisten = \"127.0.0.1:0\"\n"+config), 0o600))
	// The developer's own settings must not point a test at a real installation.
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "REDRIVE_") })
	own := []string{"DATABASE_URL=" + databaseURL, "REDRIVE_KEY=" + pgtest.Key, "REDRIVE_CONFIG=" + file}
	return &Installation{t: t, binary: path, env: slices.Concat(inherited, own, env)}
}

// Command prepares `redrive ARGS`.
func (in *Installation) Command(args ...string) *exec.Cmd {
	command := exec.Command(in.binary, args...)
	command.Env = slices.Clone(in.env)
	return command
}

// Run returns the output of `redrive ARGS`, which has to succeed.
func (in *Installation) Run(args ...string) string {
	in.t.Helper()
	return Run(in.t, in.Command(args...))
}

// Node is a process of `redrive serve`.
type Node struct {
	*Process
}

// All names every part.
const All = "hooks,worker,console"

// Serve starts the named parts with further environment variables, and does not wait for them.
func (in *Installation) Serve(parts string, env ...string) *Node {
	in.t.Helper()
	command := in.Command("serve", "--log-format=json", "--only="+parts)
	command.Env = append(command.Env, env...)
	return &Node{Process: Start(in.t, command)}
}

// HooksURL waits until the node receives webhooks.
func (n *Node) HooksURL() string { return n.listener("receiving webhooks") }

// ConsoleURL waits until the node serves the console. It has no path prefix.
func (n *Node) ConsoleURL() string { return n.listener("serving the console") }

func (n *Node) listener(announcement string) string {
	n.t.Helper()
	var address gjson.Result
	n.Until("it is "+announcement, func() bool {
		address = gjson.Get(n.Log(), fmt.Sprintf(`..#(msg==%q).address`, announcement))
		return address.Exists()
	})
	return "http://" + address.Str
}
