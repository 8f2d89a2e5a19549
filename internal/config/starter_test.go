package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"redrive/internal/config"
	"redrive/internal/testkit/assert"
)

var starter = config.Starter{Provider: "Stripe", Source: "billing", Owner: `The "A" team`, URL: "http://127.0.0.1:3000/hook", DataDir: "data"}

func TestStarterLoadsAndReplacesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "redrive.toml")
	if err := os.WriteFile(starter.SecretFile(path), []byte(secret), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := starter.Write(path); err != nil {
		t.Fatal(err)
	}
	other := starter
	other.Owner = "Another team"
	if _, err := other.Write(path); err == nil || !strings.Contains(err.Error(), "already exists") {
		t.Errorf("a second write: %v", err)
	}
	c, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	r := c.Routes[0]
	assert.Equal(t, "route", []string{r.Owner, r.Secret, r.URL}, []string{starter.Owner, secret, starter.URL})
	assert.Equal(t, "livemode", r.Source.Settings.Livemode, false)
	assert.Equal(t, "data_dir", c.DataDir, filepath.Join(filepath.Dir(path), "data"))
}

func TestStarterNamesTheWrongFlagAndWritesNothing(t *testing.T) {
	for want, change := range map[string]func(*config.Starter){
		"--url must be a whole":     func(s *config.Starter) { s.URL = "localhost:3000" },
		`did you mean "stripe"`:     func(s *config.Starter) { s.Provider = "strpe" },
		"--public-url must":         func(s *config.Starter) { s.Provider = "twilio" },
		"--signature-header must":   func(s *config.Starter) { s.Provider = "hmac" },
		"--source needs":            func(s *config.Starter) { s.Source = "../x" },
		"--source cannot be outbox": func(s *config.Starter) { s.Source = "outbox" },
		"not the secret":            func(s *config.Starter) { s.SecretVariable = secret },
	} {
		s, dir := starter, t.TempDir()
		change(&s)
		_, err := s.Write(filepath.Join(dir, "redrive.toml"))
		if files, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), want) || len(files) > 0 {
			t.Errorf("want %q, got %v and %d files", want, err, len(files))
		}
	}
}
