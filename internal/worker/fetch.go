package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"redrive/internal/inbox"
	"redrive/internal/provider"
)

const (
	maxProviderWait = 5 * time.Minute
	maxBudgetWait   = 5 * time.Second
	fetchShelfLife  = time.Minute
	maxSharedBytes  = 8 << 20
)

// refresh replaces the event's object with the provider's current one. It
// never falls back to the old snapshot because the provider is in trouble.
func (r *runner) refresh(ctx context.Context, d *delivery) error {
	sender := r.route.Source.Sender
	event, err := sender.Parse(d.message)
	fetcher, ok := provider.FetcherOf(sender)
	switch {
	case !ok:
		err = provider.ErrNoAPIKey
	case err == nil:
		err = fetcher.CanFetch(d.message, event)
	}
	if err != nil && d.claim.Fetch == inbox.FetchIfPossible {
		return nil
	}
	if err != nil {
		return cannotFetch(err)
	}

	key := fetcher.FetchKey(d.message, event)
	state, shared := r.fetches.find(key, d.claim)
	if !shared {
		state = fetched{at: d.claim.At, expires: time.Now().Add(fetchShelfLife)}
		if state.object, err = r.fetch(ctx, fetcher, d, event); err != nil {
			return err
		}
		r.fetches.keep(key, state)
	}
	if d.message, err = fetcher.WithObject(d.message, state.object); err != nil {
		return cannotFetch(err)
	}
	current, err := sender.Document(d.message)
	if err != nil {
		return cannotFetch(err)
	}
	d.fetched, d.fetchedAt = state.object, state.at
	d.changes, err = json.Marshal(r.route.Source.Policy.Diff(event.Document, current))
	return err
}

func cannotFetch(why error) error {
	return hopelessError{inbox.CauseProvider, fmt.Errorf("the current state cannot be fetched: %w", why)}
}

func (r *runner) fetch(ctx context.Context, fetcher provider.Fetcher, d *delivery, event provider.Event) ([]byte, error) {
	// A batch that finds the budget spent gives its slot back, for live events to use.
	waiting, cancel := context.WithTimeoutCause(ctx, maxBudgetWait, errBudgetSpent)
	defer cancel()
	if err := r.budget.wait(waiting, r.route.Source, d.claim.Background()); err != nil {
		return nil, errors.Join(err, context.Cause(waiting))
	}
	object, err := fetcher.Fetch(ctx, d.message, event)
	trouble, ok := errors.AsType[*provider.APIError](err)
	switch {
	case !ok || trouble.Class == provider.Down:
	case trouble.Class == provider.Throttled:
		try(ctx, "noting a provider's limit", func(ctx context.Context) error {
			return r.budget.block(ctx, r.route.Source, trouble.RetryAfter)
		})
	default:
		err = hopelessError{inbox.CauseProvider, trouble}
	}
	return object, err
}

// waitForProvider spends no retry: the wait is a second, doubling.
func waitForProvider(claim *inbox.Claim, trouble *provider.APIError) inbox.Result {
	wait := min(time.Second<<min(claim.Deferrals, 10), maxProviderWait)
	// By class alone, so that one outage is one cause.
	cause := sentence((&provider.APIError{Class: trouble.Class}).Error())
	return inbox.Result{Claim: claim, Cause: cause, Wait: max(wait, trouble.RetryAfter)}
}

// fetched is an object's state, no older than at by the database's clock.
type fetched struct {
	object      []byte
	at, expires time.Time
}

// fetches lets the events that wait for one object share a fetch.
type fetches struct {
	mu     sync.Mutex
	recent map[string]fetched
	bytes  int
}

// find accepts a state only if it was fetched after the event came, and no
// process has given the handler a later one since.
func (f *fetches) find(key string, claim *inbox.Claim) (fetched, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	state := f.recent[key]
	return state, time.Now().Before(state.expires) && state.at.After(claim.Since) && state.at.Equal(claim.SyncedFrom) &&
		claim.Trigger != inbox.TriggerRetry
}

func (f *fetches) keep(key string, state fetched) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.recent == nil || f.bytes > maxSharedBytes {
		f.recent, f.bytes = map[string]fetched{}, 0
	}
	f.recent[key] = state
	f.bytes += len(key) + len(state.object)
}
