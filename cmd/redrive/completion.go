package main

import "fmt"

func init() {
	register[completionCommand](groupOther, "completion", "Print a shell's completion script.")
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (completionCommand) Help() string {
	return "Add `source <(redrive completion bash)` to ~/.bashrc, and likewise for zsh. For fish: `redrive completion fish | source`."
}

// The scripts call back into redrive with COMP_LINE set, so they never go out of date.
var completionScripts = map[string]string{
	"bash": "complete -o default -C redrive redrive",
	"zsh":  "autoload -U +X bashcompinit && bashcompinit\ncomplete -o default -C redrive redrive",
	"fish": `complete -c redrive -a '(env COMP_LINE=(commandline -cp) redrive)'`,
}

func (c completionCommand) Run(term *terminal) error {
	_, err := fmt.Fprintln(term.Out, completionScripts[c.Shell])
	return err
}
