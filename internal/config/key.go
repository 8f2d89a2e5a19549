package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"redrive/internal/provider"
	"redrive/internal/redact"
)

// The fields of a template that name the event's identities. Any other is a payload path.
const (
	typeField     = "type"
	accountField  = "account"
	eventIDField  = "event_id"
	objectIDField = "object_id"
)

const maxKeyField = 1024 // bytes

// KeyTemplate builds an operation key from an event, such as "fulfil:{data.object.metadata.order_id}".
type KeyTemplate struct {
	parts  []keyPart
	suffix string
	text   string
}

// keyPart is a field and the fixed text before it.
type keyPart struct{ prefix, field string }

// ParseKeyTemplate's errors read on from the name of the setting.
func ParseKeyTemplate(text string) (*KeyTemplate, error) {
	k := &KeyTemplate{suffix: text}
	for strings.ContainsAny(k.suffix, "{}") {
		prefix, rest, _ := strings.Cut(k.suffix, "{")
		field, rest, closed := strings.Cut(rest, "}")
		if !closed || strings.Contains(prefix, "}") || strings.Contains(field, "{") {
			return nil, errors.New(`has unmatched braces; put each field in one pair, such as "fulfil:{data.object.id}"`)
		}
		field = strings.TrimSpace(field)
		if err := checkPath(field); err != nil {
			return nil, fmt.Errorf("has the field %w", err)
		}
		if prefix == "" && len(k.parts) > 0 {
			return nil, errors.New(`needs a separator such as ":" between fields, or 1 and 23 would make the same key as 12 and 3`)
		}
		k.parts, k.suffix = append(k.parts, keyPart{prefix, field}), rest
		k.text += prefix + "{" + field + "}"
	}
	if !slices.ContainsFunc(k.parts, func(p keyPart) bool { return p.field != typeField && p.field != accountField }) {
		return nil, errors.New("would be the same for every event of a type, so only the first would ever run; add a field such as {object_id}")
	}
	k.text += k.suffix
	return k, nil
}

// String returns the template without any spaces inside its braces, or "" for nil.
func (k *KeyTemplate) String() string {
	if k == nil {
		return ""
	}
	return k.text
}

func (k *KeyTemplate) uses(field string) bool {
	return slices.ContainsFunc(k.parts, func(p keyPart) bool { return p.field == field })
}

// Render returns the event's key, and the same with the fields that p hides masked.
// Its error names the field at fault and holds nothing from the payload.
func (k *KeyTemplate) Render(e provider.Event, p *redact.Policy) (key, masked string, err error) {
	var keyBuffer, maskedBuffer [128]byte
	plain, display := keyBuffer[:0], maskedBuffer[:0]
	for _, part := range k.parts {
		value, isIdentity := identity(e, part.field)
		shown := value
		if !isIdentity {
			found := gjson.GetBytes(e.Document, part.field)
			if found.Type == gjson.JSON {
				return "", "", part.fault("is an object or a list, not a single value")
			}
			value = scalarText(found)
		}
		switch {
		case strings.TrimSpace(value) == "":
			return "", "", part.fault("is missing or empty")
		case len(value) > maxKeyField:
			return "", "", part.fault(fmt.Sprintf("is longer than %d bytes", maxKeyField))
		case !isIdentity:
			shown = p.Display(part.field, value)
		}
		plain = append(append(plain, part.prefix...), value...)
		display = append(append(display, part.prefix...), shown...)
	}
	key = string(append(plain, k.suffix...))
	if display = append(display, k.suffix...); string(display) == key {
		return key, key, nil
	}
	return key, string(display), nil
}

func (p keyPart) fault(problem string) error {
	return fmt.Errorf("the operation key needs {%s}, which %s in this event", p.field, problem)
}

func identity(e provider.Event, field string) (value string, ok bool) {
	switch field {
	case typeField:
		return e.Type, true
	case accountField:
		return e.Account, true
	case eventIDField:
		return e.ID, true
	case objectIDField:
		return e.ObjectID, true
	}
	return "", false
}

// scalarText is a string, number or boolean exactly as sent, and "" for anything else.
func scalarText(value gjson.Result) string {
	if value.IsBool() {
		return value.Raw
	}
	return provider.Text(value)
}
