package inbox

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"redrive/internal/postgres"
)

const (
	maxRemembered = 10_000
	// Past this many wordings of one cause in a day, the wording carries no information.
	maxPatterns    = 25
	patternsMemory = 24 * time.Hour
)

// kind is a row of redrive.kinds.
type kind struct{ source, eventType, route, template string }

// cause is a row of redrive.causes: one reason for which events wait on a person.
type cause struct {
	source, route    string
	class            CauseClass
	summary, pattern string
}

func (c cause) id() int64 {
	return fingerprint(c.source, c.route, string(c.class), c.summary, c.pattern)
}

// restorePattern goes before insertCause: a cause that returns gets back the words that dropPatterns took.
const restorePattern = `with restored as (update redrive.causes set pattern = $6::text where id = $1::bigint and pattern <> $6::text)`

const insertCause = `
	insert into redrive.causes (id, source, route, class, summary, pattern)
	values ($1::bigint, $2::text, $3::text, $4::text, $5::text, $6::text)
	on conflict do nothing`

// catalog remembers the kinds and causes that are in the database already.
type catalog struct {
	mu            sync.RWMutex
	kinds         map[kind]int32
	causes        map[cause]int64
	patterns      map[cause]map[cause]bool
	patternsSince time.Time
}

// forget is for after a database error: a failover may have lost what was remembered.
func (c *catalog) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kinds, c.causes = nil, nil
}

func (c *catalog) kindID(ctx context.Context, q postgres.Querier, k kind) (int32, error) {
	return remembered(&c.mu, &c.kinds, k, func() (int32, error) { return ensureKind(ctx, q, k) })
}

func (c *catalog) causeID(ctx context.Context, q postgres.Querier, why cause) (int64, error) {
	return remembered(&c.mu, &c.causes, why, func() (int64, error) {
		_, err := q.Exec(ctx, `with added as (`+insertCause+`) select `+postgres.Durable,
			why.id(), why.source, why.route, why.class, why.summary, why.pattern)
		return why.id(), err
	})
}

func remembered[Key comparable, ID int32 | int64](mu *sync.RWMutex, known *map[Key]ID, key Key, ensure func() (ID, error)) (ID, error) {
	mu.RLock()
	id, ok := (*known)[key]
	mu.RUnlock()
	if ok {
		return id, nil
	}
	id, err := ensure()
	if err != nil {
		return 0, err
	}
	mu.Lock()
	defer mu.Unlock()
	if *known == nil || len(*known) >= maxRemembered {
		*known = map[Key]ID{}
	}
	(*known)[key] = id
	return id, nil
}

func ensureKind(ctx context.Context, q postgres.Querier, k kind) (int32, error) {
	var id int32
	// The update changes nothing, but returns the row that another writer may just have added.
	err := q.QueryRow(ctx, `
		with found as (
			select id from redrive.kinds where (source, type, route, key_template) = ($1::text, $2::text, $3::text, $4::text)
		), added as (
			insert into redrive.kinds (source, type, route, key_template)
			select $1, $2, $3, $4 where not exists (select from found)
			on conflict (source, type, route, key_template) do update set source = excluded.source
			returning id
		)
		select id, `+postgres.Durable+` from (table found union all table added) either`,
		k.source, k.eventType, k.route, k.template).Scan(&id, nil)
	if err != nil {
		return 0, fmt.Errorf("recording an event type: %w", err)
	}
	return id, nil
}

// bounded drops the handler's own words from a cause when they keep changing,
// so that forty thousand failures never become forty thousand causes.
func (c *catalog) bounded(why cause) cause {
	family := why
	family.pattern = ""
	family.summary, _, _ = strings.Cut(why.summary, ": ")
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.patternsSince) > patternsMemory || len(c.patterns) >= maxRemembered {
		c.patterns, c.patternsSince = map[cause]map[cause]bool{}, time.Now()
	}
	if c.patterns[family] == nil {
		c.patterns[family] = map[cause]bool{}
	}
	seen := c.patterns[family]
	if !seen[why] && len(seen) >= maxPatterns {
		return family
	}
	seen[why] = true
	return why
}
