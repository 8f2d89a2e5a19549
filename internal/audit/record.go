// Package audit keeps the trail of requests and their outcomes. Records are appended in
// the transaction of the action that they describe, and chained with a keyed hash.
package audit

import "time"

// Via says how an actor was authenticated.
type Via string

// The ways in.
const (
	ViaOIDC   Via = "oidc"
	ViaLink   Via = "link"
	ViaToken  Via = "token"
	ViaCLI    Via = "cli"
	ViaSystem Via = "system"
)

// Actor is whoever asked, under the name that they had then.
type Actor struct {
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
	Name    string `json:"name"`
	Via     Via    `json:"via"`
	Address string `json:"address"`
}

// System is Redrive acting by itself.
var System = Actor{Issuer: "redrive", Subject: "system", Name: "redrive", Via: ViaSystem}

// Action names what was asked for. A package may declare more.
type Action string

// The actions that several packages share.
const (
	Replay    Action = "replay"
	Refetch   Action = "refetch"
	Dismiss   Action = "dismiss"
	Restore   Action = "restore"
	MarkDone  Action = "mark_done"
	Pause     Action = "pause"
	Resume    Action = "resume"
	Outcome   Action = "outcome"
	Reveal    Action = "reveal"
	Erase     Action = "erase"
	Lookup    Action = "lookup"
	Export    Action = "export"
	SignIn    Action = "sign_in"
	AddKey    Action = "add_key"
	RetireKey Action = "retire_key"
)

// RunsHandler reports whether the action has its event run again.
func (a Action) RunsHandler() bool { return a == Replay || a == Refetch }

// Record is one line of the trail. It never holds a payload. Zero values mean "none".
type Record struct {
	Seq     int64     `json:"seq"`
	At      time.Time `json:"at"`
	Actor   Actor     `json:"actor"`
	Action  Action    `json:"action"`
	Allowed bool      `json:"allowed"`

	Event        int64  `json:"event,string"`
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

	// Batch without Event is the batch's own line; with Event, one of its members.
	Batch int64 `json:"batch,string"`
	// Request, on an Outcome record, is the Seq of the record that it ends.
	Request int64             `json:"request"`
	Outcome string            `json:"outcome"`
	Detail  map[string]string `json:"detail"`
}

// Entry is a record as it is read. Once a request has ended, Outcome is that of the latest
// Outcome record for it, which EndedSeq and EndedAt identify.
type Entry struct {
	Record
	EndedSeq int64     `json:"ended_seq,omitzero"`
	EndedAt  time.Time `json:"ended_at,omitzero"`
	Hash     string    `json:"hash"`
}
