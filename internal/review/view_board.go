package review

import (
	"time"

	"redrive/internal/inbox"
)

// Overview is the state of everything in the viewer's scope.
type Overview struct {
	At       time.Time             `json:"at"`
	Verdict  Verdict               `json:"verdict"`
	States   map[inbox.State]int64 `json:"states"`
	Needs    []Cause               `json:"needs"`       // the first causes that need a person
	Causes   int                   `json:"open_causes"` // how many do
	Waiting  []Note                `json:"waiting"`     // escalations of events that are only late, and so have no cause
	Warnings []Warning             `json:"warnings"`
	Routes   []RouteHealth         `json:"routes"`
	Sources  []SourceHealth        `json:"sources"`
	Chart    Chart                 `json:"chart"`
	Setup    []SetupStep           `json:"setup"` // until the first event is done
}

// Warning is trouble with Redrive's own machinery.
type Warning struct {
	Problem Sentence `json:"problem"`
	Fix     string   `json:"fix"`
}

// SetupStep is one line of the checklist for a new installation.
type SetupStep struct {
	Title string `json:"title"`
	Done  bool   `json:"done"`
	Hint  string `json:"hint"`
}

// Trend is the way in which a route's backlog has moved in the last few minutes.
type Trend string

// The trends.
const (
	TrendSteady    Trend = "steady"
	TrendGrowing   Trend = "growing"
	TrendShrinking Trend = "shrinking"
)

// RouteHealth is one route's standing.
type RouteHealth struct {
	RouteInfo
	Configured    bool       `json:"configured"` // false for a route that only stored events still name
	Workers       int        `json:"workers"`    // live workers that know it
	Pending       int64      `json:"pending"`
	Failed        int64      `json:"failed"`
	Done          int64      `json:"done"`
	WaitingSince  *time.Time `json:"waiting_since"` // when its oldest pending event was received or requested
	Late          bool       `json:"late"`          // which is longer ago than the route's alert_after
	LastSuccessAt *time.Time `json:"last_success_at"`
	LastFailureAt *time.Time `json:"last_failure_at"`
	Trend         Trend      `json:"trend"`
	Points        []Point    `json:"points"` // over the chart's period
	CanPause      bool       `json:"can_pause"`
}

// SourceHealth is one source's standing.
type SourceHealth struct {
	Name           string         `json:"name"`
	Provider       string         `json:"provider"`
	Owner          string         `json:"owner"`
	Builtin        bool           `json:"builtin"`
	Events         int64          `json:"events"`
	LastReceivedAt *time.Time     `json:"last_received_at"`
	Rejections     int64          `json:"rejections"` // over the chart's period
	Reconciliation Reconciliation `json:"reconciliation"`
	CanReconcile   bool           `json:"can_reconcile"`
}

// Reconciliation says how far a source has been checked against its provider.
type Reconciliation struct {
	Source         string     `json:"source"`
	Status         Sentence   `json:"status"`
	Tone           Tone       `json:"tone"`
	Possible       bool       `json:"possible"`
	Running        bool       `json:"running"`         // or asked for
	CheckedThrough *time.Time `json:"checked_through"` // of the account that is furthest behind
	Problem        string     `json:"problem"`
	GapFrom        *time.Time `json:"gap_from"` // older than the provider keeps, so never checked
	GapTo          *time.Time `json:"gap_to"`
	Recovered      int64      `json:"recovered"`
}

// Period is how far back a chart or a list of rejections looks.
type Period string

// The periods. The empty period is an hour for the overview and a day for rejections.
const (
	PeriodHour Period = "hour"
	PeriodDay  Period = "day"
	PeriodWeek Period = "week"
)

// Chart is activity in even steps, oldest first, with none left out.
type Chart struct {
	Period      Period  `json:"period"`
	StepSeconds int     `json:"step_seconds"`
	Points      []Point `json:"points"`
}

// Point is the activity in the step that starts at At.
type Point struct {
	At        time.Time `json:"at"`
	Received  int64     `json:"received"`
	Succeeded int64     `json:"succeeded"`
	Failures  int64     `json:"failures"` // attempts
	DelayMS   int64     `json:"delay_ms"` // mean, from receipt to done
}

// CauseFilter narrows the list of causes.
type CauseFilter struct {
	Source     string `json:"source,omitempty"`
	Route      string `json:"route,omitempty"`
	Mine       bool   `json:"mine,omitempty"`
	Unassigned bool   `json:"unassigned,omitempty"`
}

// CauseList is the review queue: escalated causes first, then those that most need a person.
type CauseList struct {
	Causes     []Cause `json:"causes"`
	Waiting    []Note  `json:"waiting"` // escalations of events that are only late, and so have no cause
	Omitted    int     `json:"omitted"` // causes past the end of a very long list
	Events     int64   `json:"events"`  // under the causes that match
	All        int     `json:"all"`     // All, Mine and Unassigned count causes, for tabs
	Mine       int     `json:"mine"`
	Unassigned int     `json:"unassigned"`
}

// Cause is a group of events that went wrong in the same way.
type Cause struct {
	ID        int64            `json:"id,string"`
	Source    string           `json:"source"`
	Route     string           `json:"route"`
	RouteInfo *RouteInfo       `json:"route_info"`
	Class     inbox.CauseClass `json:"class"`
	Summary   string           `json:"summary"`
	Pattern   string           `json:"pattern,omitempty"` // only with events.diagnose
	Owner     string           `json:"owner"`

	Total       int64 `json:"total"` // the sum of the five below
	Failed      int64 `json:"failed"`
	Retrying    int64 `json:"retrying"` // or queued, or waiting for the provider
	Held        int64 `json:"held"`
	Unsupported int64 `json:"unsupported"`
	Conflicts   int64 `json:"conflicts"`

	FirstAt         time.Time  `json:"first_at"`
	LastAt          time.Time  `json:"last_at"`
	SucceedingSince *time.Time `json:"succeeding_since"` // the route's first success after LastAt
	Samples         []EventRef `json:"samples"`          // a few recent events

	// Unknown says that a sample stopped after a call with no clear answer, and may have taken effect.
	// False promises nothing about the other events: a batch's preview judges each one.
	Unknown bool `json:"may_have_taken_effect"`

	Status      CauseStatus `json:"status"`
	Reopened    bool        `json:"reopened"` // the error came back after it was resolved
	Assignee    string      `json:"assignee"`
	Mine        bool        `json:"mine"`
	Escalations int         `json:"escalations"` // customers still waiting
	EscalatedAt *time.Time  `json:"escalated_at"`
	NoteCount   int         `json:"note_count"`
}

// CauseDetail is one cause with its events and what people have said about it.
type CauseDetail struct {
	Cause
	NextStep   Sentence    `json:"next_step"`
	Diagnostic string      `json:"diagnostic,omitempty"` // of a recent attempt; only with events.diagnose
	Types      []TypeCount `json:"types"`
	Events     []Event     `json:"events"` // the newest few
	Notes      []Note      `json:"notes"`  // oldest first
}

// TypeCount is how many of a cause's events have one type.
type TypeCount struct {
	Type  string `json:"type"`
	Count int64  `json:"count"`
}

// Note is something a person wrote on an event or a cause.
type Note struct {
	At         time.Time `json:"at"`
	Author     string    `json:"author"`
	Text       string    `json:"text"`
	Escalation bool      `json:"escalation"`
	Ticket     string    `json:"ticket,omitempty"`
	Event      *EventRef `json:"event,omitempty"`
}

// DelayKind is what pending events wait for.
type DelayKind string

// The kinds of delay.
const (
	DelayPaused    DelayKind = "paused"
	DelayNoWorker  DelayKind = "no_worker"
	DelayProvider  DelayKind = "provider"
	DelayRetry     DelayKind = "retry"
	DelayOrder     DelayKind = "held_order"
	DelayOperation DelayKind = "held_operation"
	DelayQueued    DelayKind = "queued"
	DelayRunning   DelayKind = "running"
)

// DelayList covers every pending event, longest wait first.
type DelayList struct {
	At      time.Time `json:"at"`
	Pending int64     `json:"pending"`
	Failed  int64     `json:"failed"` // not delayed but stopped: they are in review
	Delays  []Delay   `json:"delays"`
}

// Delay is the events of one route that wait for one reason.
type Delay struct {
	Source        string     `json:"source"`
	Route         string     `json:"route"`
	Owner         string     `json:"owner"`
	Kind          DelayKind  `json:"kind"`
	Count         int64      `json:"count"`
	Sentence      Sentence   `json:"sentence"` // what, why, since when, the next try and the owner
	Why           string     `json:"why"`
	Since         time.Time  `json:"since"`
	Late          bool       `json:"late"`            // for longer than the route's alert_after
	NextAttemptAt *time.Time `json:"next_attempt_at"` // of the oldest event
	Oldest        EventRef   `json:"oldest"`
	Cause         int64      `json:"cause,string,omitempty"` // the commonest
	Filter        Filter     `json:"filter"`                 // lists these events
}

// RejectionList is the requests that were refused, most recent first.
type RejectionList struct {
	Period     Period      `json:"period"`
	Total      int64       `json:"total"`
	Rejections []Rejection `json:"rejections"`
}

// Rejection is the requests to one source that were refused for one reason.
type Rejection struct {
	Source         string     `json:"source"`
	Owner          string     `json:"owner"`
	Reason         string     `json:"reason"`
	Fix            string     `json:"fix"`
	Count          int64      `json:"count"`
	FirstAt        time.Time  `json:"first_at"` // to the minute
	LastAt         time.Time  `json:"last_at"`
	LastReceivedAt *time.Time `json:"last_received_at"` // the source's last accepted event
}
