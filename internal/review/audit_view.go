package review

import (
	"io"
	"time"

	"redrive/internal/audit"
)

// AuditQuery selects records of the trail. An export ignores Fold, Cursor and Limit.
type AuditQuery struct {
	From, To     time.Time // To is excluded
	Actor        string    // the name, in any letter case
	Action       audit.Action
	Event        int64  // Redrive's id
	EventID      string // the provider's
	Batch        int64  // the batch's own lines and the record of each of its events
	Source       string
	Denied       bool
	ExternalOnly bool
	Fold         bool // show a batch as one line, unless the query asks for an action, event or batch
	Cursor       string
	Limit        int
}

// AuditRecord is a request beside its outcome.
type AuditRecord struct {
	Seq     int64        `json:"seq"`
	At      time.Time    `json:"at"`
	Actor   string       `json:"actor"`
	Issuer  string       `json:"actor_issuer"`
	Subject string       `json:"actor_subject"`
	Via     audit.Via    `json:"actor_via"`
	Address string       `json:"actor_address"`
	Action  audit.Action `json:"action"`
	Allowed bool         `json:"allowed"`

	Event        int64  `json:"event,string,omitempty"`
	Source       string `json:"source"`
	Account      string `json:"account"`
	EventID      string `json:"event_id"`
	Type         string `json:"type"`
	ObjectID     string `json:"object_id"`
	OperationKey string `json:"operation_key"`
	Route        string `json:"route"`

	Reason              string `json:"reason"`
	SideEffects         string `json:"side_effects"`
	ExternalSideEffects bool   `json:"external_side_effects"`

	// Batch without Event is a batch's own line, which AuditQuery.Batch opens.
	Batch   int64             `json:"batch,string,omitempty"`
	Request int64             `json:"request,omitempty"` // on an outcome record, the record that it ends
	Outcome string            `json:"outcome"`           // empty until the request has ended
	EndedAt time.Time         `json:"ended_at,omitzero"`
	Detail  map[string]string `json:"detail"` // with that of the outcome, such as an export's count and sha256
	Hash    string            `json:"hash"`
}

// AuditPage is one page of the trail, newest first.
type AuditPage struct {
	Records    []AuditRecord `json:"records"`
	NextCursor *string       `json:"next_cursor"`
}

// AuditStatus says how much of the trail has been verified, and with what result.
type AuditStatus struct {
	Intact bool `json:"intact"` // as far as it has been read
	audit.Status
}

// Download is an export that has been allowed and recorded, and is yet to be written.
type Download struct {
	Filename    string
	ContentType string
	Stream      func(io.Writer) error
}
