package provider

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// untyped is the type of an event whose sender names none, so that a route can still take it.
const untyped = "untyped"

var (
	headerName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)
	bodyPath   = regexp.MustCompile(`^[^.*?#|@\\\s]+(\.[^.*?#|@\\\s]+)*$`)
)

// location is where a value is: in a header, or at the first of some paths in the body.
type location struct {
	header string
	paths  []string
}

func (l location) read(m Message, f fields) string {
	if l.header != "" {
		return m.Header.Get(l.header)
	}
	return f.text(l.paths...)
}

// write puts a value at the location, if there is one.
func (l location) write(m Message, value string) Message {
	switch {
	case l.header != "":
		return m.withHeader(l.header, value)
	case len(l.paths) == 0:
		return m
	case m.isForm():
		return m.withFormField(l.paths[0], value)
	}
	return m.withText(l.paths[0], value)
}

// layout reads the events of a sender whose envelope the configuration describes.
type layout struct {
	plainJSON
	id, eventType, account, objectKind, objectID, time location

	object  string // path of the object within the envelope
	headers []string
	paths   []string
	lookups []string
	fields  *fieldSet
}

// wholeBody is the object_field of a sender that has no envelope.
const wholeBody = "."

func newLayout(s Settings) (*layout, error) {
	l := &layout{object: cmp.Or(s.ObjectField, "data")}
	if l.object != wholeBody && !bodyPath.MatchString(l.object) {
		return nil, &SettingError{"object_field", `must be a dotted path such as "data.order", or "." for the whole body`}
	}
	secret := http.CanonicalHeaderKey(strings.TrimSpace(s.SignatureHeader))
	for _, name := range s.KeepHeaders {
		if err := l.keep("keep_headers", name, secret); err != nil {
			return nil, err
		}
	}
	for _, field := range []struct {
		key, setting string
		into         *location
		defaults     []string
	}{
		{"id_field", s.IDField, &l.id, nil},
		{"type_field", s.TypeField, &l.eventType, []string{"type", "event_type"}},
		{"account_field", s.AccountField, &l.account, nil},
		{"object_kind_field", s.ObjectKindField, &l.objectKind, nil},
		{"object_id_field", s.ObjectIDField, &l.objectID, l.inObject("id")},
		{"time_field", s.TimeField, &l.time, []string{"timestamp"}},
	} {
		switch name, inHeader := strings.CutPrefix(field.setting, "header:"); {
		case field.setting == "":
			field.into.paths = field.defaults
		case inHeader:
			if err := l.keep(field.key, name, secret); err != nil {
				return nil, err
			}
			field.into.header = l.headers[len(l.headers)-1]
		case bodyPath.MatchString(field.setting):
			field.into.paths = []string{field.setting}
		default:
			return nil, &SettingError{field.key, `must be a dotted path such as "data.id", or "header:Name"`}
		}
		l.paths = append(l.paths, field.into.paths...)
	}
	l.lookups = l.inObject("customer_id customer.id customer_email customer.email email")
	l.fields = newFieldSet(l.paths, l.lookups)
	return l, nil
}

func (l *layout) inObject(leaves string) []string {
	if l.object == wholeBody {
		return strings.Fields(leaves)
	}
	return under(l.object, leaves)
}

func (l *layout) keep(key, name, signatureHeader string) error {
	name = http.CanonicalHeaderKey(strings.TrimSpace(name))
	if !headerName.MatchString(name) {
		return &SettingError{key, "must name an HTTP header"}
	}
	if name == signatureHeader || isCredential(name) {
		return &SettingError{key, "names a signature or credential header, which Redrive never stores"}
	}
	l.headers = append(l.headers, name)
	return nil
}

func (l *layout) Keep(m Message) Message { return m.keeping(l.headers...) }

func (*layout) Document(m Message) ([]byte, error) { return m.formOrJSON("") }

// parse takes the event's id from the layout if it has a place for one, else from id.
func (l *layout) parse(m Message, id string) (Event, error) {
	doc, err := l.Document(m)
	if err != nil {
		return Event{}, err
	}
	f, err := l.fields.read(doc)
	if err != nil {
		return Event{}, err
	}
	return f.event(Event{
		ID:         cmp.Or(l.id.read(m, f), id),
		Account:    l.account.read(m, f),
		Type:       cmp.Or(l.eventType.read(m, f), untyped),
		ObjectKind: l.objectKind.read(m, f),
		ObjectID:   l.objectID.read(m, f),
		OccurredAt: parseTime(l.time.read(m, f)),
	}, l.lookups)
}

func (l *layout) LookupPaths() []string { return l.lookups }

// SafePaths is short, because nothing is known about the sender: a source adds to it with `show`.
func (l *layout) SafePaths() []string {
	return slices.Concat(l.paths, l.inObject("type status state amount currency created_at updated_at"))
}

func (l *layout) sample(eventType string, now time.Time) Message {
	m := newMessage(jsonType, []byte("{}"))
	m = l.id.write(m, sampleID("evt_"))
	m = l.eventType.write(m, cmp.Or(eventType, "order.created"))
	m = l.time.write(m, now.Format(time.RFC3339))
	m = l.account.write(m, "account_sample")
	m = l.objectKind.write(m, "order")
	return l.objectID.write(m, sampleID("obj_"))
}
