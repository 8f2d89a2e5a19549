package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

func TestDemoPrintsLinksThatWorkAndStopsOnRequest(t *testing.T) {
	t.Setenv("DATABASE_URL", "not for the demo")
	dir := t.TempDir()
	ctx, interrupt := context.WithCancel(t.Context())
	printed, out := io.Pipe()
	var problems strings.Builder
	ended := make(chan int, 1)
	go func() {
		defer out.Close()
		ended <- run(ctx, []string{"demo", "--dir", dir, "--failures", "0"}, &terminal{Out: out, Err: &problems})
	}()
	defer func() {
		interrupt()
		_, _ = io.Copy(io.Discard, printed)
		if status := <-ended; status != 0 {
			t.Errorf("the demo ended with %d: %s", status, &problems)
		}
	}()

	var links strings.Builder
	for lines := bufio.NewScanner(printed); lines.Scan() && !strings.Contains(lines.Text(), "Ctrl-C"); {
		links.WriteString(lines.Text() + "\n")
	}
	if status := run(ctx, []string{"demo", "--dir", dir, "--links"}, &terminal{Out: &links, Err: &links}); status != 0 {
		t.Fatalf("--links ended with %d:\n%s", status, &links)
	}
	found := regexp.MustCompile(`(\w+) +(http://127\S+token=\S+)`).FindAllStringSubmatch(links.String(), -1)
	if len(found) != 8 {
		t.Fatalf("want four links twice:\n%s", &links)
	}
	for _, link := range found {
		response, err := http.Get(link[2])
		if err != nil {
			t.Fatal(err)
		}
		page, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if !strings.Contains(string(page), "demo-"+link[1]) {
			t.Errorf("the link for %s answers %s", link[1], response.Status)
		}
	}
}
