package inbox

import (
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

type holdState string

const (
	holdFree    holdState = ""
	holdRunning holdState = "held"
	holdUnknown holdState = "unknown"
	holdApplied holdState = "applied"
	holdGivenUp holdState = "given up" // frees the operation even after an unknown outcome; never stored
)

// operationID names an explicit operation within one source.
type operationID struct {
	hash    pgtype.UUID
	account string
}

// hold is an event's claim on an operation: a row of redrive.operations.
type hold struct {
	operationID
	state holdState
	event int64
	cause int64 // why the holder is stuck, which those who wait for it share
}

func (e *entry) operationID() operationID { return operationID{e.operation, e.Account} }

// setHold changes the event's hold on its operation, if it has an explicit one.
func (c *change) setHold(e *entry, state holdState) {
	if e.operation.Valid {
		c.holds = append(c.holds, hold{operationID: e.operationID(), state: state, event: e.id})
	}
}

// readHolds queues the reading of the entries' operations into the map it returns.
func (c *change) readHolds(entries []*entry) map[operationID]hold {
	found := map[operationID]hold{}
	var ids []operationID
	for _, e := range entries {
		if e.operation.Valid {
			ids = append(ids, e.operationID())
		}
	}
	if ids == nil {
		return found
	}
	c.batch.Queue(`
		select o.hash, o.account, o.state, o.event,
		       case when o.state = 'unknown' then coalesce((select cause from redrive.settled where event = o.event), 0) else 0 end
		from unnest($2::uuid[], $3::text[]) as wanted (hash, account), lateral (
			select * from redrive.operations where (hash, source, account) = (wanted.hash, $1::text, wanted.account) limit 1
		) o`,
		c.source,
		column(ids, func(id operationID) pgtype.UUID { return id.hash }),
		column(ids, func(id operationID) string { return id.account }),
	).Query(func(rows pgx.Rows) error {
		var h hold
		_, err := pgx.ForEachRow(rows, []any{&h.hash, &h.account, (*string)(&h.state), &h.event, &h.cause}, func() error {
			found[h.operationID] = h
			return nil
		})
		return err
	})
	return found
}

// saveHolds returns the operations whose waiting events should look again.
// Applied is final, and only applied displaces another event's hold. An
// unknown outcome outlasts its holder's later failures.
func (c *change) saveHolds() (changed []pgtype.UUID) {
	var freed []hold
	strongest := map[operationID]hold{}
	for _, h := range c.holds {
		if h.state == holdFree || h.state == holdGivenUp {
			freed = append(freed, h)
		} else if strongest[h.operationID].state != holdApplied {
			strongest[h.operationID] = h
		}
		if h.state != holdRunning {
			changed = append(changed, h.hash)
		}
	}
	c.holds = nil
	if freed != nil {
		c.batch.Queue(`
			delete from redrive.operations where ctid = any (array(
				select (select ctid from redrive.operations
				        where (hash, source, account) = (h.hash, $1::text, h.account) and event = h.event
				          and (state = 'held' or state = 'unknown' and h.state = 'given up'))
				from unnest($2::uuid[], $3::text[], $4::bigint[], $5::text[]) as h (hash, account, event, state)))`,
			c.holdColumns(freed)...)
	}
	if kept := slices.Collect(maps.Values(strongest)); kept != nil {
		c.batch.Queue(`
			insert into redrive.operations as o (source, hash, account, event, state, at)
			select $1::text, h.*, $6::timestamptz from unnest($2::uuid[], $3::text[], $4::bigint[], $5::text[]) as h
			on conflict (hash, source, account) do update set event = excluded.event, state = excluded.state, at = excluded.at
			where o.state <> 'applied' and (excluded.state = 'applied' or excluded.state = 'unknown' and o.event = excluded.event)`,
			append(c.holdColumns(kept), c.now)...)
	}
	return changed
}

func (c *change) holdColumns(holds []hold) []any {
	return []any{
		c.source,
		column(holds, func(h hold) pgtype.UUID { return h.hash }),
		column(holds, func(h hold) string { return h.account }),
		column(holds, func(h hold) int64 { return h.event }),
		column(holds, func(h hold) string { return string(h.state) }),
	}
}
