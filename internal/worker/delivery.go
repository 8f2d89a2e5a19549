package worker

import (
	"context"
	"errors"
	"strings"
	"time"

	"redrive/internal/handler"
	"redrive/internal/inbox"
	"redrive/internal/provider"
)

const maxLabelRunes = 120

// delivery is a claim with the message that its handler will get.
type delivery struct {
	claim    *inbox.Claim
	message  provider.Message
	argument handler.Argument // for a SQL handler

	fetched   []byte // the provider's current object, if that replaced the event's
	fetchedAt time.Time
	changes   []byte
}

// work takes one claim all the way to its result. ctx ending stops waits, but never a call.
func (r *runner) work(ctx context.Context, j job) {
	if !j.claim.Immediate() {
		weight := int64(min(j.claim.Size, largePayloadBytes))
		if r.memory.Acquire(ctx, weight) != nil {
			r.ended <- inbox.Result{Claim: j.claim}
			return
		}
		defer r.memory.Release(weight)
	}
	switch d := r.prepare(ctx, j.claim); {
	case d == nil:
	case r.functions != nil:
		r.call(ctx, []*delivery{d})
	default:
		r.ended <- r.post(context.WithoutCancel(ctx), j, d)
	}
}

// prepare returns nil if the claim has ended without a call.
func (r *runner) prepare(ctx context.Context, claim *inbox.Claim) *delivery {
	received, err := r.inbox.Open(ctx, claim)
	d := &delivery{claim: claim, message: received}
	if err == nil && claim.Fetch != inbox.FetchNever {
		err = r.refresh(ctx, d)
	}
	if suffix := claim.Suffix(); err == nil && suffix != "" {
		d.message = r.route.Source.Sender.WithEventID(d.message, claim.Identity().EventID+suffix)
	}
	if err == nil && r.functions != nil {
		err = d.buildArgument(received)
	}
	if err != nil {
		r.ended <- r.uncalled(ctx, claim, err)
		return nil
	}
	return d
}

// hopelessError is a reason, safe for every viewer, why an event cannot be given to its handler.
type hopelessError struct {
	class inbox.CauseClass
	error
}

// uncalled is the result of a claim whose handler was never reached.
func (r *runner) uncalled(ctx context.Context, claim *inbox.Claim, err error) inbox.Result {
	for _, lost := range []error{inbox.ErrPayloadGone, inbox.ErrPayloadUnreadable} {
		if errors.Is(err, lost) {
			err = hopelessError{inbox.CauseRoute, lost}
		}
	}
	if hopeless, ok := errors.AsType[hopelessError](err); ok {
		return inbox.Result{Claim: claim, Outcome: inbox.OutcomeFailed, Final: true, Class: hopeless.class, Cause: sentence(hopeless.Error())}
	}
	if trouble, ok := errors.AsType[*provider.APIError](err); ok {
		return waitForProvider(claim, trouble)
	}
	if !errors.Is(err, errBudgetSpent) {
		logFailure(ctx, "preparing a delivery", err)
	}
	return postponed(claim)
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func (r *runner) post(ctx context.Context, j job, d *delivery) inbox.Result {
	// A process that has stalled since its claim makes sure that the lease is still its own.
	if !j.claim.Immediate() || time.Since(j.claimedAt) > inbox.Lease/2 {
		if !try(ctx, "beginning a call", func(ctx context.Context) error { return r.inbox.BeginCall(ctx, j.claim) }) {
			return postponed(j.claim)
		}
	}
	started := time.Now()
	outcome := r.endpoint.Post(ctx, handler.Call{
		Message: d.message, IdempotencyKey: r.inbox.IdempotencyKey(j.claim, d.fetched),
		Trigger: string(j.claim.Trigger), Attempt: j.claim.Attempt,
	})
	return r.result(d, outcome, time.Since(started))
}

// result scrubs the handler's words, before anything can store or log them.
func (r *runner) result(d *delivery, o handler.Outcome, took time.Duration) inbox.Result {
	result := inbox.Result{
		Claim: d.claim, Outcome: inbox.OutcomeApplied, Cause: o.Cause, Duration: took, Wait: o.RetryAfter,
		FetchedAt: d.fetchedAt, Changes: d.changes,
	}
	switch o.Verdict {
	case handler.Applied:
		return result
	case handler.Failed:
		result.Outcome = inbox.OutcomeFailed
	case handler.Unknown:
		result.Outcome = inbox.OutcomeUnknown
	}
	source := r.route.Source
	document, _ := source.Sender.Document(d.message) // it was readable when it was routed
	result.Diagnostic = r.config.Scrubber.Diagnostic(o.Output, source.Policy, document)
	if o.Label != "" {
		label := []rune(r.config.Scrubber.Diagnostic([]byte(o.Label), source.Policy, document))
		result.Cause += ": " + string(label[:min(len(label), maxLabelRunes)])
	}
	return result
}
