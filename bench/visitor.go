package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"time"
)

// visitor uses a console's pages and API.
type visitor struct {
	client      http.Client
	base, token string
}

// signIn gets a token and a session with every permission.
func (b *bench) signIn(ctx context.Context, r *running) (*visitor, error) {
	var secrets []string
	for _, command := range []string{"token create", "login-link"} {
		output, err := b.redriveCommand(ctx, r.db, strings.Fields(command+" --name bench --role everything")...).Output()
		if err != nil {
			return nil, fmt.Errorf("redrive %s: %w", command, err)
		}
		secrets = append(secrets, strings.TrimSpace(string(output)))
	}
	link, err := url.Parse(secrets[1])
	if err != nil {
		return nil, err
	}
	v := &visitor{base: "http://" + r.console, token: secrets[0]}
	v.client.Jar, _ = cookiejar.New(nil)
	return v, v.ask(ctx, "POST "+link.Path+" "+link.RawQuery, nil)
}

// ask makes a request written as "METHOD /path body", and decodes the answer unless into is nil.
func (v *visitor) ask(ctx context.Context, line string, into any) error {
	method, rest, _ := strings.Cut(line, " ")
	path, body, _ := strings.Cut(rest, " ")
	request, err := http.NewRequestWithContext(ctx, method, v.base+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if strings.HasPrefix(path, "/api/") {
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Authorization", "Bearer "+v.token)
	}
	response, err := v.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode/100 != 2:
		text, _ := io.ReadAll(io.LimitReader(response.Body, 300))
		return fmt.Errorf("%s %s answered %s: %s", method, path, response.Status, text)
	case strings.HasPrefix(response.Request.URL.Path, "/auth/"):
		return fmt.Errorf("%s %s ended at the sign-in page", method, path)
	case into != nil:
		return json.NewDecoder(response.Body).Decode(into)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

func (v *visitor) time(ctx context.Context, line string) (time.Duration, error) {
	started := time.Now()
	err := v.ask(ctx, line, nil)
	return time.Since(started), err
}
