package provider

import (
	"slices"
	"time"
)

// Settings configures one source. A zero value means the provider's default, except for Livemode.
// The comments give each field's key in the configuration file.
type Settings struct {
	Secrets   []string      // secrets: at least one
	Tolerance time.Duration // tolerance: how far a signed timestamp may be from now

	APIKey  string  // api_key: enables fetching and listing
	APIURL  string  // api_url: HTTPS, or HTTP on loopback
	APIRate float64 // api_rate: requests a second that Redrive may spend

	Livemode   bool   // livemode (stripe; the others ignore it)
	ThinEvents bool   // thin_events (stripe): the destination sends thin events, not snapshots
	Hook       string // hook (github): "repos/OWNER/REPO/hooks/ID" or "orgs/ORG/hooks/ID"
	PublicURL  string // public_url (twilio): the URL that Twilio calls, which it signs

	// Where standard and hmac sources keep things: a dotted path in the body, or "header:Name".
	IDField         string   // id_field (hmac only)
	TypeField       string   // type_field
	AccountField    string   // account_field
	ObjectKindField string   // object_kind_field
	ObjectIDField   string   // object_id_field
	TimeField       string   // time_field
	ObjectField     string   // object_field: the path that a refetch replaces
	FetchPath       string   // fetch_path: below api_url, such as "/orders/{object_id}"
	APIKeyHeader    string   // api_key_header: carries the bare key, in place of a bearer token
	KeepHeaders     []string // keep_headers: more headers to store and forward

	// How an hmac source signs.
	SignatureHeader string // signature_header
	SignatureFormat string // signature_format: the header's value, such as "sha256={signature}"
	SignedContent   string // signed_content: such as "{timestamp}.{body}"
	TimestampHeader string // timestamp_header
	Algorithm       string // algorithm: sha256, sha512 or sha1
	Encoding        string // encoding: hex or base64
}

// SettingError names a setting and what is wrong with it, never its value.
type SettingError struct {
	Key     string // as in the configuration file
	Problem string // reads on from the key: "must be …"
}

func (e *SettingError) Error() string { return e.Key + " " + e.Problem }

var (
	apiKeys    = []string{"api_key", "api_url", "api_rate"}
	layoutKeys = []string{
		"type_field", "account_field", "object_kind_field", "object_id_field", "time_field",
		"object_field", "fetch_path", "api_key_header", "keep_headers",
	}
	hmacKeys = []string{
		"id_field", "signature_header", "signature_format", "signed_content", "timestamp_header", "algorithm", "encoding",
	}
)

// check refuses what no provider accepts, and settings that this one would silently ignore.
func (s Settings) check(provider string, takes []string) error {
	optional := []struct {
		key string
		set bool
	}{
		{"tolerance", s.Tolerance != 0},
		{"api_key", s.APIKey != ""},
		{"api_url", s.APIURL != ""},
		{"api_rate", s.APIRate != 0},
		{"thin_events", s.ThinEvents},
		{"hook", s.Hook != ""},
		{"public_url", s.PublicURL != ""},
		{"id_field", s.IDField != ""},
		{"type_field", s.TypeField != ""},
		{"account_field", s.AccountField != ""},
		{"object_kind_field", s.ObjectKindField != ""},
		{"object_id_field", s.ObjectIDField != ""},
		{"time_field", s.TimeField != ""},
		{"object_field", s.ObjectField != ""},
		{"fetch_path", s.FetchPath != ""},
		{"api_key_header", s.APIKeyHeader != ""},
		{"keep_headers", len(s.KeepHeaders) > 0},
		{"signature_header", s.SignatureHeader != ""},
		{"signature_format", s.SignatureFormat != ""},
		{"signed_content", s.SignedContent != ""},
		{"timestamp_header", s.TimestampHeader != ""},
		{"algorithm", s.Algorithm != ""},
		{"encoding", s.Encoding != ""},
	}
	for _, setting := range optional {
		if setting.set && !slices.Contains(takes, setting.key) {
			return &SettingError{setting.key, "does not apply to the " + provider + " provider; remove it"}
		}
	}
	switch {
	case len(s.Secrets) == 0:
		return &SettingError{"secrets", "must list at least one signing secret"}
	case s.Tolerance != 0 && s.Tolerance < time.Second:
		return &SettingError{"tolerance", "must be at least one second"}
	case s.APIRate != 0 && !(s.APIRate > 0 && s.APIRate <= 10_000):
		return &SettingError{"api_rate", "must be above 0 and at most 10000 requests a second"}
	}
	return nil
}
