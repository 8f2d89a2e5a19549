package provider

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"strings"
	"sync"
	"time"
	"unicode"
)

const (
	defaultTolerance = 5 * time.Minute
	// maxSignatures bounds the work that one header can ask for. Rotation needs two.
	maxSignatures = 16
)

type encoding struct {
	encode func([]byte) string
	decode func(dst, src []byte) ([]byte, error)
}

var (
	hexEncoding    = encoding{hex.EncodeToString, hex.AppendDecode}
	base64Encoding = encoding{base64.StdEncoding.EncodeToString, base64.StdEncoding.AppendDecode}
)

// scheme is how a provider turns a secret and some content into a signature.
type scheme struct {
	hash     func() hash.Hash
	encoding encoding
	key      func(secret string) ([]byte, error) // also refuses a secret of the wrong shape
}

// content is what gets signed: the body between two pieces of text, so that it is never copied.
type content struct {
	before string
	body   []byte
	after  string
}

// signer verifies with a source's secrets, and signs with any secret.
type signer struct {
	scheme
	tolerance time.Duration
	accepted  []*sync.Pool // of *mac
	bySecret  sync.Map     // secret → *sync.Pool; secrets come only from the configuration
}

// mac is a keyed hash with scratch space, pooled because keying costs more than a small body.
type mac struct {
	hash.Hash
	scratch []byte
}

func newSigner(sch scheme, s Settings) (*signer, error) {
	sg := &signer{scheme: sch, tolerance: cmp.Or(s.Tolerance, defaultTolerance)}
	for i, secret := range s.Secrets {
		pool, err := sg.macs(secret)
		if err != nil {
			return nil, &SettingError{"secrets", fmt.Sprintf("entry %d %s", i+1, err)}
		}
		sg.accepted = append(sg.accepted, pool)
	}
	return sg, nil
}

func (sg *signer) CheckSecret(secret string) error {
	_, err := sg.macs(secret)
	return err
}

func (sg *signer) macs(secret string) (*sync.Pool, error) {
	if pool, ok := sg.bySecret.Load(secret); ok {
		return pool.(*sync.Pool), nil
	}
	trimmed := strings.TrimSpace(secret)
	if trimmed == "" {
		return nil, errors.New("is empty")
	}
	if strings.ContainsFunc(trimmed, unicode.IsControl) {
		return nil, errors.New("holds a line break or another control character")
	}
	key, err := sg.key(trimmed)
	if err != nil {
		return nil, err
	}
	pool := &sync.Pool{New: func() any { return &mac{Hash: hmac.New(sg.hash, key)} }}
	sg.bySecret.Store(secret, pool)
	return pool, nil
}

func appendMAC(dst []byte, pool *sync.Pool, c content) []byte {
	m := pool.Get().(*mac)
	defer pool.Put(m)
	m.Reset()
	m.scratch = append(append(m.scratch[:0], c.before...), c.after...)
	m.Write(m.scratch[:len(c.before)])
	m.Write(c.body)
	m.Write(m.scratch[len(c.before):])
	m.scratch = m.Sum(m.scratch[:0])
	return append(dst, m.scratch...)
}

func (sg *signer) sign(secret string, c content) (string, error) {
	pool, err := sg.macs(secret)
	if err != nil {
		return "", fmt.Errorf("the signing secret %w", err)
	}
	return sg.encoding.encode(appendMAC(nil, pool, c)), nil
}

// verify passes if any of the claimed signatures is right under any accepted secret.
func (sg *signer) verify(c content, claimed ...string) error {
	var decoded [maxSignatures][]byte
	claims := decoded[:0]
	for _, text := range claimed[:min(len(claimed), maxSignatures)] {
		if claim, err := sg.encoding.decode(nil, []byte(text)); err == nil && len(claim) > 0 {
			claims = append(claims, claim)
		}
	}
	if len(claims) == 0 {
		return errMalformedSignature
	}
	var buffer [sha512.Size]byte
	for _, pool := range sg.accepted {
		want := appendMAC(buffer[:0], pool, c)
		for _, claim := range claims {
			if hmac.Equal(claim, want) {
				return nil
			}
		}
	}
	return errWrongSignature
}

// verifyAt also checks the signed timestamp. It does so last, so that a stale one always points
// at a clock or a delay and never at a forgery.
func (sg *signer) verifyAt(timestamp string, now time.Time, c content, claimed ...string) error {
	at := parseTime(timestamp)
	if at.IsZero() {
		return errMalformedSignature
	}
	if err := sg.verify(c, claimed...); err != nil {
		return err
	}
	switch age := now.Truncate(time.Second).Sub(at); {
	case age > sg.tolerance:
		return errStaleTimestamp
	case age < -sg.tolerance:
		return errFutureTimestamp
	}
	return nil
}

// appendTagged appends what follows tag in each item of a list, such as "v1=" in "t=1,v1=a,v1=b".
func appendTagged(values []string, list, separator, tag string) []string {
	for list != "" && len(values) < maxSignatures {
		var item string
		item, list, _ = strings.Cut(list, separator)
		if value, ok := strings.CutPrefix(strings.TrimSpace(item), tag); ok {
			values = append(values, value)
		}
	}
	return values
}

// tagged is the first value that appendTagged would find, or "".
func tagged(list, separator, tag string) string {
	if values := appendTagged(make([]string, 0, 1), list, separator, tag); len(values) > 0 {
		return values[0]
	}
	return ""
}

// prefixedKey accepts secrets that begin with prefix, and uses their whole text as the key.
func prefixedKey(prefix, what string) func(string) ([]byte, error) {
	return func(secret string) ([]byte, error) {
		if rest, ok := strings.CutPrefix(secret, prefix); !ok || rest == "" || strings.ContainsAny(rest, ` "'`) {
			return nil, fmt.Errorf("must be %s, which begins with %s and has no spaces or quotes", what, prefix)
		}
		return []byte(secret), nil
	}
}

// textKey uses a secret's whole text as the key, and refuses the look-alikes that get pasted in its place.
func textKey(what string, wrongPrefixes ...string) func(string) ([]byte, error) {
	return func(secret string) ([]byte, error) {
		if hasAnyPrefix(secret, wrongPrefixes...) {
			return nil, fmt.Errorf("looks like an API token or another provider's secret; it must be %s", what)
		}
		return []byte(secret), nil
	}
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(text, prefix) {
			return true
		}
	}
	return false
}
