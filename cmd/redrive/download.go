package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"redrive/internal/client"
)

// downloadFlags are those of a command that saves the API's answer as it comes.
type downloadFlags struct {
	Output string `short:"o" type:"path" placeholder:"FILE" help:"Write to this new file, readable only by you, instead of standard output."`
	apiFlags
}

func (f downloadFlags) download(ctx context.Context, term *terminal, call client.Request) error {
	api, err := f.connect()
	if err != nil {
		return err
	}
	save := func(out io.Writer, transfer func(io.Writer, io.Reader) (int64, error)) error {
		body, err := api.Open(ctx, call)
		if err != nil {
			return err
		}
		defer body.Close()
		if _, err := transfer(out, body); err != nil {
			return fmt.Errorf("the download is incomplete: %w", err)
		}
		return nil
	}
	if f.Output == "" && isTerminal(term.Out) {
		return save(term.Out, copySafely)
	}
	if f.Output == "" {
		return save(term.Out, io.Copy)
	}
	file, err := os.OpenFile(f.Output, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	bar := newProgress(term.Err)
	saved := &counter{out: file, report: func(bytes int64) { bar.note(fmt.Sprintf("%.1f MB saved", float64(bytes)/1e6)) }}
	err = errors.Join(save(saved, io.Copy), file.Close())
	bar.clear()
	if err != nil {
		return errors.Join(err, os.Remove(f.Output))
	}
	return nil
}

type counter struct {
	out    io.Writer
	bytes  int64
	report func(int64)
}

func (c *counter) Write(data []byte) (int, error) {
	n, err := c.out.Write(data)
	c.bytes += int64(n)
	c.report(c.bytes)
	return n, err
}

// copySafely is io.Copy for a terminal.
func copySafely(out io.Writer, in io.Reader) (written int64, err error) {
	lines := bufio.NewReader(in)
	for {
		line, readErr := lines.ReadString('\n')
		if line != "" {
			n, err := fmt.Fprintln(out, terminalSafe(strings.TrimRight(line, "\r\n")))
			if written += int64(n); err != nil {
				return written, err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return written, nil
		}
		if readErr != nil {
			return written, readErr
		}
	}
}
