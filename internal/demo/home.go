package demo

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"text/template"

	"redrive/internal/config"
	"redrive/internal/server"
)

//go:embed demo.toml
var configText string

var configTemplate = template.Must(template.New("").Parse(configText))

// ConfigPath is the configuration of the demo in dir, for other commands' --config.
func ConfigPath(dir string) string { return filepath.Join(dir, "demo.toml") }

// OpenStore opens the database of the demo in dir, whatever DATABASE_URL and REDRIVE_KEY say.
func OpenStore(ctx context.Context, dir string) (*server.Store, error) {
	if _, err := os.Stat(ConfigPath(dir)); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s holds no demo; start one with `redrive demo`", dir)
	}
	cfg, err := config.Load(ConfigPath(dir))
	if err != nil {
		return nil, err
	}
	return server.OpenStore(ctx, cfg, server.Environment{})
}

// home is the demo's directory and ports.
type home struct {
	configFile                     *os.File // locked while the demo runs
	hooks, console, shop, provider net.Listener
}

func openHome(ctx context.Context, options Options) (*home, error) {
	h := &home{}
	err := h.claim(options.Dir)
	if err == nil {
		err = h.listen(ctx, options.FreePorts)
	}
	if err == nil {
		err = h.configure(options.Settings)
	}
	if err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

// claim refuses a directory with other contents, which could be a real installation's.
func (h *home) claim(dir string) (err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if _, err := os.Stat(ConfigPath(dir)); err != nil && len(entries) > 0 {
		return fmt.Errorf("%s holds files that are not the demo's; choose a new or empty directory with --dir", dir)
	}
	if h.configFile, err = os.OpenFile(ConfigPath(dir), os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if syscall.Flock(int(h.configFile.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return fmt.Errorf("a demo is already running in %s; --links prints new sign-in links for it", dir)
	}
	return nil
}

func (h *home) listen(ctx context.Context, freePorts bool) (err error) {
	const firstPort = 8080
	var network net.ListenConfig
	for i, listener := range []*net.Listener{&h.hooks, &h.console, &h.shop, &h.provider} {
		if !freePorts {
			if *listener, err = network.Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", firstPort+i)); err == nil {
				continue
			}
		}
		if *listener, err = network.Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
			return err
		}
	}
	return nil
}

// configure makes new secrets each time. Old events need none: Redrive signs every call afresh.
func (h *home) configure(settings string) error {
	var text bytes.Buffer
	err := configTemplate.Execute(&text, struct {
		Hooks, Console, Shop, Provider net.Addr
		Secret, APIKey                 string
	}{h.hooks.Addr(), h.console.Addr(), h.shop.Addr(), h.provider.Addr(), newSecret(), "rk_live_" + rand.Text()})
	if err != nil {
		return err
	}
	text.WriteString(settings)
	if err := h.configFile.Truncate(0); err != nil {
		return err
	}
	_, err = text.WriteTo(h.configFile)
	return err
}

// newSecret suits both Stripe and Standard Webhooks.
func newSecret() string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(rand.Text()[:24]))
}

func (h *home) close() {
	for _, listener := range []net.Listener{h.hooks, h.console, h.shop, h.provider} {
		if listener != nil {
			_ = listener.Close() // its server may have done so
		}
	}
	if h.configFile != nil {
		_ = h.configFile.Close()
	}
}
