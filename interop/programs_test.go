//go:build interop

package interop

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m) }

// fromManual returns a pattern's first group in the deployment page, so that its settings are the ones tested.
func fromManual(t *testing.T, pattern string) string {
	t.Helper()
	page, err := os.ReadFile("../docs/deployment.md")
	assert.NoError(t, err)
	match := regexp.MustCompile(pattern).FindSubmatch(page)
	if match == nil {
		t.Fatalf("docs/deployment.md has nothing like %s", pattern)
	}
	return string(match[1])
}

func freePort(t *testing.T) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NoError(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func writeFile(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	assert.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func startListener(t *testing.T, port int, command *exec.Cmd) *proctest.Process {
	t.Helper()
	process := proctest.Start(t, command)
	process.Until(command.Path+" listens", func() bool {
		conn, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		return err == nil && conn.Close() == nil
	})
	return process
}

// Taking server connections in turn exposes anything that relies on a session.
const pgbouncerConfig = `[databases]
shop = host=%s port=5432 dbname=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
server_round_robin = 1
log_connections = 0
log_disconnections = 0
%s`

// startPgBouncer returns its URL, without a query. Settings override those in the manual.
func startPgBouncer(t *testing.T, database *pgtest.Server, settings string) string {
	t.Helper()
	direct, err := url.Parse(database.URL())
	assert.NoError(t, err)
	socketDir := direct.Query().Get("host")
	dir, port := filepath.Dir(socketDir), freePort(t)
	settings = fromManual(t, "(?s)```ini\n\\[pgbouncer\\]\n(.*?)```") + settings + "\n"
	users := writeFile(t, dir, "users.txt", `"redrive" "pooler-password"`+"\n")
	command := exec.Command("pgbouncer", writeFile(t, dir, "pgbouncer.ini", fmt.Sprintf(pgbouncerConfig, socketDir, port, users, settings)))
	if os.Geteuid() == 0 {
		// PgBouncer refuses to run as root, so it runs as PostgreSQL does.
		info, err := os.Stat(socketDir)
		assert.NoError(t, err)
		assert.NoError(t, os.Chmod(dir, 0o711))
		owner := info.Sys().(*syscall.Stat_t)
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}}
	}
	startListener(t, port, command)
	return fmt.Sprintf("postgres://redrive:pooler-password@127.0.0.1:%d/shop", port)
}

// One process, so that killing it leaves no worker behind.
const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    server {
        listen 127.0.0.1:%d;
        listen 127.0.0.1:%d ssl;
        ssl_certificate certificate.pem;
        ssl_certificate_key key.pem;
        %s
    }
}`

// startNginx serves the manual's locations on two ports, and returns a transport that trusts its certificate.
func startNginx(t *testing.T, plainPort, tlsPort int, hooksURL, consoleURL string) http.RoundTripper {
	t.Helper()
	lender := httptest.NewTLSServer(nil) // only for its loopback certificate
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	assert.NoError(t, err)
	dir := t.TempDir()
	writeFile(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	writeFile(t, dir, "certificate.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))

	ours := map[string]string{"8080": hooksURL, "8081": consoleURL}
	locations := regexp.MustCompile(`http://[^;]+`).ReplaceAllStringFunc(fromManual(t, "(?s)```nginx\n(.*?)```"), func(upstream string) string {
		replacement, known := ours[strings.TrimPrefix(upstream, "http://127.0.0.1:")]
		if !known {
			t.Fatalf("the manual's nginx configuration passes to %s, which is neither listener", upstream)
		}
		return replacement
	})
	config := writeFile(t, dir, "nginx.conf", fmt.Sprintf(nginxConfig, plainPort, tlsPort, locations))
	startListener(t, tlsPort, exec.Command("nginx", "-p", dir, "-e", "stderr", "-c", config))
	return lender.Client().Transport
}

// withoutPreparedStatements is a setting that makes PgBouncer 1.21 and later behave as earlier ones do.
func withoutPreparedStatements(t *testing.T) string {
	var major, minor int
	_, err := fmt.Sscanf(proctest.Run(t, exec.Command("pgbouncer", "--version")), "PgBouncer %d.%d", &major, &minor)
	assert.NoError(t, err)
	if major == 1 && minor < 21 {
		return ""
	}
	return "max_prepared_statements = 0"
}
