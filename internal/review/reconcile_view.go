package review

import (
	"time"
)

// ReconcileRequest asks for a check of a source against its provider.
type ReconcileRequest struct {
	Reason string     `json:"reason"`
	Since  *time.Time `json:"since"`   // going back needs a finished dry run with the same time
	DryRun bool       `json:"dry_run"` // only count what is missing
}

// ReconcileRequested identifies a request that a worker will pick up.
type ReconcileRequested struct {
	Seq    int64      `json:"seq"`
	Source string     `json:"source"`
	Since  *time.Time `json:"since"`
	DryRun bool       `json:"dry_run"`
}

// ReconcileState is how far a worker has come with a request.
type ReconcileState string

// The states of a request.
const (
	ReconcileQueued   ReconcileState = "queued"
	ReconcileRunning  ReconcileState = "running"
	ReconcileFinished ReconcileState = "finished"
	ReconcileFailed   ReconcileState = "failed"
)

// ReconcileRun is a request and what has become of it.
type ReconcileRun struct {
	ReconcileRequested
	By      string         `json:"by"`
	At      time.Time      `json:"at"`
	State   ReconcileState `json:"state"`
	Listed  int64          `json:"listed"`
	Missing int64          `json:"missing"` // taken in, unless it is a dry run
	Note    string         `json:"note"`    // what it could not cover
	Problem string         `json:"problem"`
}
