//go:build drill && linux

package drill

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/proctest"
)

func TestAFullDiskGives503AndThenRecovers(t *testing.T) {
	disk := t.TempDir()
	proctest.Run(t, asRoot("mount", "-t", "tmpfs", "-o", "size=192m", "tmpfs", disk))
	t.Cleanup(func() { proctest.Run(t, asRoot("umount", "--lazy", disk)) })
	elsewhere := os.TempDir()
	t.Setenv("TMPDIR", disk)
	database := pgtest.NewServer(t)
	t.Setenv("TMPDIR", elsewhere)

	ballast := filepath.Join(disk, "ballast")
	fill := func() {
		file, err := os.Create(ballast)
		assert.NoError(t, err)
		defer file.Close()
		for block := make([]byte, 64<<10); err == nil; {
			_, err = file.Write(block)
		}
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatal(err)
		}
	}
	free := func() {
		assert.NoError(t, os.Remove(ballast))
		// PostgreSQL stops if it is the write-ahead log that finds no room.
		database.Start()
	}
	outlast(t, database, fill, free)
}

func asRoot(args ...string) *exec.Cmd {
	if os.Geteuid() != 0 {
		return exec.Command("sudo", args...)
	}
	return exec.Command(args[0], args[1:]...)
}
