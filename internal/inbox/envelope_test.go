package inbox

import (
	"bytes"
	"errors"
	"net/http"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"redrive/internal/provider"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/property"
)

func TestSealedMessageOpensWholeAndOnlyAsItsOwnEvent(t *testing.T) {
	in, ctx := &Inbox{vault: pgtest.Vault(t, pgtest.New(t))}, t.Context()
	property.Check(t, func(t *rapid.T) {
		m := provider.Message{
			Header: rapid.MapOfN(rapid.String(), rapid.SliceOfN(rapid.String(), 1, 3), 0, 4).Draw(t, "header"),
			Query:  rapid.String().Draw(t, "query"),
			Body:   bytes.Repeat(rapid.SliceOf(rapid.Byte()).Draw(t, "body"), rapid.SampledFrom([]int{1, 4000}).Draw(t, "times")),
		}
		id := Identity{Source: "billing", Account: "a", EventID: "b"}
		sealed := in.Seal(id, m)
		got, err := in.OpenSealed(ctx, id, bytes.Clone(sealed))
		if err != nil || !bytes.Equal(got.Body, m.Body) || got.Query != m.Query || !reflect.DeepEqual(got.Header, m.Header) {
			t.Fatalf("opened as %+v, %v", got, err)
		}
		if _, err := in.OpenSealed(ctx, Identity{Source: "billing", EventID: "ab"}, sealed); !errors.Is(err, ErrPayloadUnreadable) {
			t.Fatalf("opening it as another event: %v", err)
		}
	})
}

// Stored payloads must open in every later release, so the layout is spelt out here.
func TestStoredLayoutStaysReadable(t *testing.T) {
	in := &Inbox{vault: pgtest.Vault(t, pgtest.New(t))}
	sealed := in.vault.Seal(nil, []byte("\x01\x03a=1\x01\x0cContent-Type\x03x/y\x02\x04{}"), []byte("\x07billing\x00\x05evt_10"))
	got, err := in.OpenSealed(t.Context(), Identity{Source: "billing", EventID: "evt_1"}, sealed)
	want := provider.Message{Query: "a=1", Header: http.Header{"Content-Type": {"x/y"}}, Body: []byte("{}")}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("opened as %+v, %v", got, err)
	}
}
