package review

import (
	"time"

	"redrive/internal/config"
)

// A snapshot matters once it is old, or sooner if the queue's dead rows are piling up behind it.
// Another role's start time is hidden, so there its age in transactions has to do.
const oldSnapshotSQL = `
	with holders (name, since, age) as (
		select format('Database session %s%s', pid, ' (' || nullif(application_name, '') || ')'), xact_start,
		       greatest(age(backend_xmin), age(backend_xid))
		from pg_catalog.pg_stat_get_activity(null)
		where usesysid is not null and pid <> pg_backend_pid()
		  and (backend_xid is not null or backend_xmin is not null
		       and (datid is null or datid = (select oid from pg_catalog.pg_database where datname = current_database())))
		union all
		select format('Replication slot %s', slot_name), null, age(xmin) from pg_catalog.pg_get_replication_slots() where xmin is not null
		union all
		select format('Prepared transaction %s', gid), prepared, age(transaction) from pg_catalog.pg_prepared_xact())
	select name, since from holders
	where since < now() - interval '5 minutes' or age > 100000
	   or coalesce(since < now() - interval '15 seconds', age > 10000) and pg_stat_get_dead_tuples('redrive.queue'::regclass) > 20000
	order by age desc limit 3`

const stuckOutboxSQL = `
	select emitted_at, exists (select from redrive.workers where alive_until > now())
	from redrive.outbox where payload is not null order by emitted_at limit 1`

func (r *reading) askWarnings(warnings *[]Warning) {
	*warnings = []Warning{}
	var holder string
	var since *time.Time
	r.ask(oldSnapshotSQL, nil, []any{&holder, &since}, func() {
		problem := say(r.cfg.Scrubber.Text(holder), " holds an old snapshot")
		if since != nil {
			problem = problem.say(", open since ").at(*since)
		}
		*warnings = append(*warnings, Warning{
			Problem: problem.say(". PostgreSQL cannot clear finished events out of the queue, so delivery will slow down."),
			Fix:     "End that transaction, or let it finish. Long reports and dumps belong on a replica without hot_standby_feedback.",
		})
	})
	if !r.scope.Has(config.Outbox) {
		return
	}
	var emitted time.Time
	var working bool
	r.ask(stuckOutboxSQL, nil, []any{&emitted, &working}, func() {
		waiting := say("Events emitted to the outbox have been waiting since ").at(emitted)
		switch {
		case !working:
			*warnings = append(*warnings, Warning{waiting.say(", and no worker is running to take them in."), "Start a process that runs the worker."})
		case r.now.Sub(emitted) > time.Minute:
			*warnings = append(*warnings, Warning{waiting.say(", although a worker is running."), "Look for errors in the worker's log."})
		}
	})
}
