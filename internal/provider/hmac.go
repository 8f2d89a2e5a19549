package provider

import (
	"cmp"
	"crypto/sha1" //nolint:gosec // some senders still sign with HMAC-SHA1, which is sound
	"crypto/sha256"
	"crypto/sha512"
	"hash"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// hmacSender is any sender that signs its body with a shared secret, as the configuration describes.
type hmacSender struct {
	*layout
	*signer
	signatureHeader, timestampHeader string
	format                           signatureFormat
	before, after                    string                 // the signed content around the body
	stamp                            func(time.Time) string // nil if no timestamp is signed
}

var (
	hmacAlgorithms = map[string]func() hash.Hash{"sha256": sha256.New, "sha512": sha512.New, "sha1": sha1.New}
	hmacEncodings  = map[string]encoding{"hex": hexEncoding, "base64": base64Encoding}
	// hmacStamps has the placeholders for a signed time, and how each is written when signing afresh.
	hmacStamps = map[string]func(time.Time) string{
		"{timestamp}":     unixText,
		"{timestamp_ms}":  func(at time.Time) string { return strconv.FormatInt(at.UnixMilli(), 10) },
		"{timestamp_iso}": func(at time.Time) string { return at.UTC().Format(time.RFC3339) },
	}
)

func newHMAC(s Settings) (Sender, error) {
	h := &hmacSender{signatureHeader: strings.TrimSpace(s.SignatureHeader), timestampHeader: strings.TrimSpace(s.TimestampHeader)}
	algorithm, knownAlgorithm := hmacAlgorithms[strings.ReplaceAll(optionName(s.Algorithm, "sha256"), "-", "")]
	enc, knownEncoding := hmacEncodings[optionName(s.Encoding, "hex")]
	switch {
	case !headerName.MatchString(h.signatureHeader):
		return nil, &SettingError{"signature_header", "must name the header that carries the signature"}
	case h.timestampHeader != "" && !headerName.MatchString(h.timestampHeader):
		return nil, &SettingError{"timestamp_header", "must name an HTTP header"}
	case !knownAlgorithm:
		return nil, &SettingError{"algorithm", "must be sha256, sha512 or sha1"}
	case !knownEncoding:
		return nil, &SettingError{"encoding", "must be hex or base64"}
	}
	var err error
	if h.signer, err = newSigner(scheme{algorithm, enc, textKey("")}, s); err != nil {
		return nil, err
	}
	if h.layout, err = newLayout(s); err != nil {
		return nil, err
	}
	if h.format, err = parseSignatureFormat(cmp.Or(s.SignatureFormat, "{signature}")); err != nil {
		return nil, err
	}
	if err = h.setContent(cmp.Or(s.SignedContent, "{body}")); err != nil {
		return nil, err
	}
	if h.stamp == nil && s.Tolerance != 0 {
		return nil, &SettingError{"tolerance", "needs a {timestamp} in signed_content"}
	}
	return withTemplateAPI(h, h.layout, s)
}

func optionName(setting, fallback string) string {
	return cmp.Or(strings.ToLower(strings.TrimSpace(setting)), fallback)
}

func (h *hmacSender) setContent(template string) error {
	if strings.Count(template, "{body}") != 1 {
		return &SettingError{"signed_content", "must have {body} exactly once"}
	}
	for _, name := range placeholder.FindAllString(template, -1) {
		switch stamp, isStamp := hmacStamps[name]; {
		case isStamp:
			h.stamp, template = stamp, strings.ReplaceAll(template, name, "{timestamp}")
		case name == "{id}" && h.id.header == "":
			return &SettingError{"signed_content", `has {id}, which needs id_field = "header:Name"`}
		case name != "{id}" && name != "{body}":
			return &SettingError{"signed_content", "may have only {body}, {id}, {timestamp}, {timestamp_ms} and {timestamp_iso}"}
		}
	}
	switch sent := h.timestampHeader != "" || h.format.timestampTag != ""; {
	case sent && h.stamp == nil:
		return &SettingError{"signed_content", "must have the {timestamp}: an unsigned one proves nothing"}
	case !sent && h.stamp != nil:
		return &SettingError{"timestamp_header", "must be set, or signature_format must have the {timestamp} that is signed"}
	}
	h.before, h.after, _ = strings.Cut(template, "{body}")
	return nil
}

// signatureFormat describes a header of tagged items, such as "t={timestamp},v1={signature}".
type signatureFormat struct {
	template, separator        string
	signatureTag, timestampTag string
}

var (
	signatureOnly  = regexp.MustCompile(`^([ -z]*)\{signature\}$`)
	timestampFirst = regexp.MustCompile(`^([!-z]+)\{timestamp\}([,; ]) ?([!-z]+)\{signature\}$`)
	signatureFirst = regexp.MustCompile(`^([!-z]+)\{signature\}([,; ]) ?([!-z]+)\{timestamp\}$`)
)

func parseSignatureFormat(template string) (signatureFormat, error) {
	template = strings.TrimSpace(template)
	if parts := signatureOnly.FindStringSubmatch(template); parts != nil {
		separator := "," // between several signatures, during a rotation
		if strings.Contains(parts[1], ",") {
			separator = " "
		}
		return signatureFormat{template, separator, parts[1], ""}, nil
	}
	if parts := timestampFirst.FindStringSubmatch(template); parts != nil {
		return signatureFormat{template, parts[2], parts[3], parts[1]}, nil
	}
	if parts := signatureFirst.FindStringSubmatch(template); parts != nil {
		return signatureFormat{template, parts[2], parts[1], parts[3]}, nil
	}
	return signatureFormat{}, &SettingError{"signature_format", `must look like "sha256={signature}" or "t={timestamp},v1={signature}"`}
}

func (h *hmacSender) content(m Message, timestamp string) content {
	fill := func(template string) string {
		return strings.ReplaceAll(strings.ReplaceAll(template, "{timestamp}", timestamp), "{id}", m.Header.Get(h.id.header))
	}
	return content{fill(h.before), m.Body, fill(h.after)}
}

func (h *hmacSender) Verify(m Message, now time.Time) error {
	header := m.Header.Get(h.signatureHeader)
	if header == "" {
		return errMissingSignature
	}
	claimed := appendTagged(nil, header, h.format.separator, h.format.signatureTag)
	if h.stamp == nil {
		return h.verify(h.content(m, ""), claimed...)
	}
	timestamp := m.Header.Get(h.timestampHeader)
	if h.format.timestampTag != "" {
		timestamp = tagged(header, h.format.separator, h.format.timestampTag)
	}
	return h.verifyAt(timestamp, now, h.content(m, timestamp), claimed...)
}

func (h *hmacSender) Sign(m Message, secret, _ string, now time.Time) (Message, error) {
	timestamp := ""
	if h.stamp != nil {
		timestamp = h.stamp(now)
	}
	signature, err := h.sign(secret, h.content(m, timestamp))
	header := strings.Replace(strings.Replace(h.format.template, "{timestamp}", timestamp, 1), "{signature}", signature, 1)
	m = m.withHeader(h.signatureHeader, header)
	if h.timestampHeader != "" {
		m.Header.Set(h.timestampHeader, timestamp)
	}
	return m, err
}

// Parse identifies an event by its body's digest unless id_field says where its id is. It does not
// guess "id", which is as often the object's, and would turn every later change into a duplicate.
func (h *hmacSender) Parse(m Message) (Event, error) {
	if h.id.header == "" && len(h.id.paths) == 0 {
		return h.parse(m, m.digest())
	}
	return h.parse(m, "")
}

func (h *hmacSender) WithEventID(m Message, id string) Message { return h.id.write(m, id) }
