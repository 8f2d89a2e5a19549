package vault_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"redrive/internal/fault"
	"redrive/internal/postgres"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/property"
	"redrive/internal/vault"
)

func newKey(t *testing.T) vault.MasterKey {
	key, err := vault.ParseKey(vault.GenerateKey())
	assert.NoError(t, err)
	return key
}

func TestAnotherProcessUnsealsOnlyWhatIsUntouched(t *testing.T) {
	pool := pgtest.New(t)
	writer, reader := pgtest.Vault(t, pool), pgtest.Vault(t, pool)
	property.Check(t, func(r *rapid.T) {
		plain, associated := rapid.SliceOf(rapid.Byte()).Draw(r, "plain"), rapid.SliceOf(rapid.Byte()).Draw(r, "associated")
		sealed, kept := bytes.CutPrefix(writer.Seal([]byte("prefix"), plain, associated), []byte("prefix"))
		opened, err := reader.Unseal(t.Context(), sealed, associated)
		if !kept || err != nil || !bytes.Equal(opened, plain) || len(sealed) != len(plain)+vault.Overhead {
			r.Fatalf("opened %x, %v", opened, err)
		}
		if _, err := reader.Unseal(t.Context(), sealed, append(associated, 0)); err == nil {
			r.Fatal("opened in another context")
		}
		at := rapid.IntRange(0, len(sealed)-1).Draw(r, "at")
		if _, err := reader.Unseal(t.Context(), sealed[:at], associated); err == nil {
			r.Fatal("opened when cut")
		}
		sealed[at] ^= 1
		if _, err := reader.Unseal(t.Context(), sealed, associated); err == nil {
			r.Fatal("opened with a changed bit")
		}
	})
}

func TestSealingIntoAFittingBufferAllocatesNothing(t *testing.T) {
	v := pgtest.Vault(t, pgtest.New(t))
	plain := make([]byte, 1<<20)
	buffer := make([]byte, 0, len(plain)+vault.Overhead)
	if sealed := v.Seal(buffer, plain, nil); &sealed[0] != &buffer[:1][0] {
		t.Error("the buffer was replaced")
	}
}

func TestHashes(t *testing.T) {
	v, other := pgtest.Vault(t, pgtest.New(t)), pgtest.Vault(t, pgtest.New(t))
	seen := map[[16]byte][]string{}
	for _, parts := range [][]string{{}, {""}, {"", ""}, {"ab"}, {"a", "b"}, {"ab", ""}, {"", "ab"}, {"a\x01b"}, {"a\x00b"}} {
		hash := v.OperationHash(parts...)
		if clash, found := seen[hash]; found {
			t.Errorf("%q and %q share a hash", parts, clash)
		}
		seen[hash] = parts
	}
	if v.LookupHash(" Customer@Example.COM\r\n") != v.LookupHash("customer@example.com") {
		t.Error("case or spaces matter in an email address")
	}
	if v.LookupHash("cus_A") == v.LookupHash("cus_a") {
		t.Error("case does not matter in an id")
	}
	if v.LookupHash("cus_A") == other.LookupHash("cus_A") || v.OperationHash("a") == other.OperationHash("a") {
		t.Error("two installations share a hash")
	}
}

func TestOneOfSeveralFirstKeysWins(t *testing.T) {
	pool := pgtest.New(t)
	results := make([]error, 6)
	var group errgroup.Group
	for i := range results {
		key := newKey(t)
		group.Go(func() error {
			_, results[i] = vault.Open(t.Context(), pool, key)
			return nil
		})
	}
	assert.NoError(t, group.Wait())
	if left := slices.DeleteFunc(results, func(err error) bool { return errors.Is(err, vault.ErrWrongKey) }); len(left) != 1 || left[0] != nil {
		t.Errorf("apart from wrong keys: %v", left)
	}
}

func TestRotation(t *testing.T) {
	ctx, pool := t.Context(), pgtest.New(t)
	retire := func(v *vault.Vault) error {
		return postgres.InTx(ctx, pool, func(tx pgx.Tx) error {
			_, err := v.RetireOthers(ctx, tx, false)
			return err
		})
	}
	old, key := pgtest.Vault(t, pool), newKey(t)
	before := old.Seal(nil, []byte("before"), nil)
	if fault.CodeOf(retire(old)) != fault.Conflict {
		t.Fatal("the only key was retired")
	}
	assert.NoError(t, postgres.InTx(ctx, pool, func(tx pgx.Tx) error { return old.AddMaster(ctx, tx, key) }))
	if fault.CodeOf(retire(old)) != fault.Conflict {
		t.Fatal("the old key retired the new one unasked")
	}
	rolled, err := vault.Open(ctx, pool, key)
	assert.NoError(t, err)
	running, err := vault.Open(ctx, pool, key)
	assert.NoError(t, err)
	assert.NoError(t, retire(rolled))
	assert.NoError(t, rolled.Refresh(ctx))
	after := rolled.Seal(nil, []byte("after"), nil)

	for want, sealed := range map[string][]byte{"before": before, "after": after} {
		if got, err := running.Unseal(ctx, sealed, nil); err != nil || string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	if running.OperationHash("k") != old.OperationHash("k") || running.LookupHash("v") != old.LookupHash("v") ||
		!bytes.Equal(running.CookieKey(), old.CookieKey()) {
		t.Error("rotation changed a hash or the cookie key")
	}
	if _, err := old.Unseal(ctx, after, nil); !errors.Is(err, vault.ErrWrongKey) {
		t.Errorf("the retired key on new data: %v", err)
	}
}

func TestParseKey(t *testing.T) {
	clean, err := vault.ParseKey(pgtest.Key)
	assert.NoError(t, err)
	if saved, err := vault.ParseKey("\uFEFF " + pgtest.Key + "\r\n"); err != nil || saved != clean {
		t.Errorf("a key as an editor saves it: %v", err)
	}
	if printed := fmt.Sprintf("%v %+v", clean, clean); len(printed) != 33 {
		t.Errorf("a key prints as %s", printed)
	}
	for text, want := range map[string]string{"hunter2!": "not base64", "c2hvcnQ=": "5 bytes", "": "0 bytes"} {
		if _, err := vault.ParseKey(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestKeyFileIsGeneratedOnceAndPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	keys := make([]vault.MasterKey, 4)
	var group errgroup.Group
	for i := range keys {
		group.Go(func() (err error) {
			keys[i], err = vault.KeyFromFile(path)
			return err
		})
	}
	assert.NoError(t, group.Wait())
	info, err := os.Stat(path)
	assert.NoError(t, err)
	if distinct := len(slices.Compact(keys)); distinct != 1 || info.Mode().Perm() != 0o600 {
		t.Errorf("%d keys, mode %v", distinct, info.Mode())
	}
}

func BenchmarkSeal(b *testing.B) {
	v := pgtest.Vault(b, pgtest.New(b))
	plain, buffer := make([]byte, 2500), make([]byte, 0, 3000)
	b.ReportAllocs()
	for b.Loop() {
		v.Seal(buffer, plain, plain[:16])
	}
}

func BenchmarkOperationHash(b *testing.B) {
	v := pgtest.Vault(b, pgtest.New(b))
	b.ReportAllocs()
	for b.Loop() {
		v.OperationHash("billing", "acct_1", "fulfil:order-123456")
	}
}
