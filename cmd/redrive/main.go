// Command redrive runs the webhook inbox, and works with a running one.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
	_ "time/tzdata" // viewers choose a time zone, and a container may have none

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"
)

// group is a heading in the help.
type group int

const (
	groupStart group = iota
	groupEvents
	groupAdminister
	groupOther
)

func (g group) String() string {
	return [...]string{"Set up and run:", "Work with events, through the API:", "Administer, on the database:", "Other:"}[g]
}

type command struct {
	group      group
	name, help string
	grammar    func() any
}

var commands []command

// register adds a command; each command's file calls it from init. Grammar is a kong struct whose
// Run method may take a context.Context, which ends at Ctrl-C or SIGTERM, and a *terminal.
func register[Grammar any](g group, name, help string) {
	commands = append(commands, command{g, name, help, func() any { return new(Grammar) }})
}

// terminal is a command's streams. Out carries the result alone, so that it can be piped.
type terminal struct {
	In       io.Reader
	Out, Err io.Writer
}

func main() {
	// Providers, the OIDC issuer and the API are all reached through this one.
	pingWhenSilent(http.DefaultTransport.(*http.Transport), 15*time.Second)
	stops := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		stops = append(stops, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), stops...)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], &terminal{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}

// run returns the exit status: 2 for a wrong command line, 1 for a failure.
func run(ctx context.Context, args []string, term *terminal) int {
	parser := newParser(ctx, term)
	kongplete.Complete(parser)
	helped := false
	parser.Exit = func(int) { helped = true }
	if len(args) == 0 || args[0] == "help" {
		args = append(slices.Clone(args[min(1, len(args)):]), "--help")
	}
	if args[0] == "--version" {
		args = []string{"version"}
	}

	invocation, err := parser.Parse(args)
	if helped {
		return 0
	}
	if err != nil {
		fmt.Fprintf(term.Err, "redrive: %v\nSee `%s --help`.\n", err, helpTopic(err))
		return 2
	}
	if err := invocation.Run(); err != nil {
		fmt.Fprintf(term.Err, "redrive: %v\n", err)
		return 1
	}
	return 0
}

func newParser(ctx context.Context, term *terminal) *kong.Kong {
	options := []kong.Option{
		kong.Name("redrive"),
		kong.Description("A webhook inbox on PostgreSQL, with a console for what goes wrong. Try `redrive demo`."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.Writers(term.Out, term.Err),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(term),
	}
	for _, c := range slices.SortedFunc(slices.Values(commands), func(a, b command) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.name, b.name))
	}) {
		options = append(options, kong.DynamicCommand(c.name, c.help, c.group.String(), c.grammar()))
	}
	return kong.Must(&struct{}{}, options...)
}

func helpTopic(err error) string {
	if parse, ok := errors.AsType[*kong.ParseError](err); ok && parse.Context != nil && parse.Context.Selected() != nil {
		return parse.Context.Selected().FullPath()
	}
	return "redrive"
}
