-- +goose Up

-- The first six statuses make up the state "pending" and live in queue; the
-- rest are states of their own and live in settled. An event has a row in
-- exactly one of the two, so that events itself stays free of churn.
create type redrive.status as enum (
    'ready', 'running', 'retry', 'provider', 'held_order', 'held_operation',
    'done', 'failed', 'unsupported', 'conflict', 'dismissed'
);

-- Whether an event's operation has happened.
create type redrive.effect as enum ('no', 'unknown', 'yes');

-- Every filter on source, type or route resolves to a few kinds, so one index
-- on (kind, status, cause, event) serves all of them.
create table redrive.kinds (
    id           int generated always as identity primary key,
    source       text not null,
    type         text not null,
    route        text not null, -- empty when no route took the event
    key_template text not null, -- empty when the event is its own operation
    unique (source, type, route, key_template)
);

-- An event's id is its millisecond of receipt, 13 bits for the group that it was stored
-- with and 9 for its place there, so a time range is an id range in any index.
create sequence redrive.group_serial minvalue 0 maxvalue 4194303 increment 512 cycle;

-- +goose StatementBegin
create function redrive.first_event_id(at timestamptz) returns bigint
language sql stable parallel safe
return (floor(date_part('epoch', at) * 1000)::bigint - 1577836800000) * 4194304;
-- +goose StatementEnd

create table redrive.events (
    id            bigint primary key,
    received_at   timestamptz not null,
    occurred_at   timestamptz,     -- the provider's time, if it gives one
    variant       bigint not null, -- 0, or what tells a conflict from its original
    parent        bigint,          -- a conflict's original, or the event whose handler emitted this one
    kind          int not null,
    size          int not null,
    deliveries    int not null default 1,
    operation     uuid,            -- keyed hash of an explicit operation key
    source        text collate "C" not null,
    account       text collate "C" not null,
    event_id      text collate "C" not null,
    object_kind   text collate "C" not null,
    object_id     text collate "C" not null,
    operation_key text not null,   -- for display, hidden fields masked; empty by default
    origin        text not null,   -- webhook, reconciliation, outbox or alert
    repeated_at   timestamptz[]    -- the latest repeat deliveries
);
create unique index events_identity on redrive.events (event_id, source, account, variant);
create index events_object on redrive.events (object_id, id) where object_id <> '';
create index events_operation on redrive.events (operation, id) where operation is not null;
create index events_parent on redrive.events (parent) where parent is not null;

-- Ciphertext does not compress, and inline storage saves a TOAST index.
create table redrive.payloads (
    event   bigint primary key,
    lookups bigint[] not null, -- this event's rows in lookups
    sealed  bytea not null
) with (toast_tuple_target = 8160);
alter table redrive.payloads alter column sealed set storage external;

create table redrive.lookups (
    hash  bigint not null,
    event bigint not null,
    primary key (hash, event)
);

create table redrive.queue (
    event       bigint primary key,
    cause       bigint not null,           -- its own last failure or that of what holds it; 0 for none
    position    timestamptz not null,      -- its place in its lane
    since       timestamptz not null,      -- when it was received, or last requested
    due_at      timestamptz,               -- null while running or held
    lease       bigint,
    lease_until timestamptz,
    started_at  timestamptz,
    kind        int not null,
    status      redrive.status not null,
    effect      redrive.effect not null default 'no',
    attempts    int not null default 0,
    retries     int not null default 0,    -- spent of the current schedule
    deferrals   int not null default 0,    -- claims in a row that ended without an attempt
    revision    int not null default 0,    -- moves when the state or effect does, or a person acts
    background  boolean not null default false, -- asked for by a batch: runs after live events
    held_on     uuid,                      -- the operation it waits for
    line        text collate "C" not null, -- source/route
    lane        text collate "C",          -- route, account and object, where order matters
    reason      text not null default '',
    risk        text,                      -- the route's side_effects, once a call may have been sent
    request     json                       -- the replay or refetch being carried out
) with (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
create index queue_due on redrive.queue (line, background, due_at) where due_at is not null;
-- Every row has kind > 0. Only a query that says so can use a stream index, which
-- keeps the planner from scanning one for an event id while it believes the table empty.
create index queue_stream on redrive.queue (kind, status, cause, event) where kind > 0;
create index queue_lease on redrive.queue (lease_until) where lease_until is not null;
-- A lane's first entry is its running event, or else its oldest.
create index queue_lane on redrive.queue (lane, lease, position, event) where lane is not null;
create index queue_held_order on redrive.queue (lane, position, event) where status = 'held_order';
create index queue_held_operation on redrive.queue (held_on) where held_on is not null;

create table redrive.settled (
    event      bigint primary key,
    cause      bigint not null,
    position   timestamptz not null,
    settled_at timestamptz not null,
    kind       int not null,
    status     redrive.status not null,
    effect     redrive.effect not null default 'no',
    attempts   int not null default 0,
    revision   int not null default 0,
    restore_to redrive.status,   -- what a dismissal by a person replaced
    lane       text collate "C", -- only while it is failed, and so may hold its lane
    reason     text not null
) with (autovacuum_vacuum_scale_factor = 0.02);
create index settled_stream on redrive.settled (kind, status, cause, event) where kind > 0;
create index settled_lane on redrive.settled (lane, position, event) where lane is not null;

create table redrive.attempts (
    event       bigint not null,
    started_at  timestamptz not null,
    request     bigint,           -- the audit record that asked for it
    related     bigint,           -- the event that had applied the operation, or superseded this one
    number      int not null,
    duration_ms int not null,
    late        boolean not null, -- applied after a newer event of its object
    forced      boolean not null,
    fetched     boolean not null, -- ran on the provider's current state
    trigger     text not null,
    outcome     text not null,
    cause       text not null,
    diagnostic  text,
    changes     json,             -- what differed from the current state, redacted
    primary key (event, number)
);

-- Explicit operation keys only. "held" and "unknown" make other events wait.
create table redrive.operations (
    hash    uuid not null,
    event   bigint not null,
    at      timestamptz not null,
    source  text collate "C" not null,
    account text collate "C" not null,
    state   text not null constraint operation_state_is_known check (state in ('held', 'unknown', 'applied')),
    primary key (hash, source, account)
);

-- How far each ordered object has come.
create table redrive.lanes (
    lane          text collate "C" primary key,
    applied_event bigint,
    applied_at    timestamptz, -- provider time of the newest event applied
    synced_from   timestamptz, -- when the last fetch that reached the handler began
    synced_at     timestamptz  -- and when its attempt ended
) with (fillfactor = 70);

create table redrive.causes (
    id           bigint primary key,
    source       text not null,
    route        text not null,
    class        text not null,
    summary      text not null, -- for every viewer
    pattern      text not null, -- the diagnostic's stable part, for events.diagnose only
    first_at     timestamptz not null default now(),
    last_at      timestamptz not null default now(),
    recovered_at timestamptz    -- the route's first success since last_at
);
create index causes_unrecovered on redrive.causes (source, route) where recovered_at is null;

create table redrive.routes (
    name         text primary key,
    ordering     text not null,
    paused_at    timestamptz,
    paused_by    text not null default '',
    pause_reason text not null default ''
);

-- Each transaction appends what it changed as one row, so writers share no
-- hot row. A background pass folds these into counts, activity and pulses.
create table redrive.tallies (
    xid      xid8 not null default pg_current_xact_id(),
    at       timestamptz not null default statement_timestamp(),
    kinds    int[] not null,
    measures text[] not null, -- a status, or received, succeeded, failure, delay_ms or seen
    causes   bigint[] not null,
    amounts  bigint[] not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);
create index tallies_xid on redrive.tallies (xid);

-- Everything below the mark is folded, which lets readers skip dead tallies
-- that an old snapshot keeps from being vacuumed.
create table redrive.tally_mark (xid xid8 not null);
insert into redrive.tally_mark values ('0');

-- A mark from the future came from another cluster, through a dump.
create view redrive.unfolded_tallies as
select * from redrive.tallies
where xid between (select case when xid > pg_snapshot_xmax(pg_current_snapshot()) then '0' else xid end from redrive.tally_mark limit 1)
              and '18446744073709551615';

create table redrive.folded_counts (
    kind   int not null,
    status redrive.status not null,
    cause  bigint not null,
    n      bigint not null,
    primary key (kind, status, cause)
) with (fillfactor = 50);

-- +goose StatementBegin
create function redrive.measured_status(measure text) returns redrive.status
language sql stable
return case when measure not in ('received', 'succeeded', 'failure', 'delay_ms', 'seen') then measure::redrive.status end;
-- +goose StatementEnd

-- The one or two terms of each row of counts, for a reader that sums them its own way.
create view redrive.count_parts as
select kind, status, cause, n from redrive.folded_counts
union all
select t.kind, redrive.measured_status(t.measure), t.cause, sum(t.amount)::bigint
from redrive.unfolded_tallies, unnest(kinds, measures, causes, amounts) as t (kind, measure, cause, amount)
where redrive.measured_status(t.measure) is not null
group by t.kind, t.measure, t.cause;

-- Exact counts of events. Each row names one run of queue_stream or settled_stream.
create view redrive.counts as
select kind, status, cause, sum(n)::bigint as n from redrive.count_parts
group by kind, status, cause
having sum(n) <> 0;

create table redrive.activity (
    span      text not null constraint activity_span_is_known check (span in ('minute', 'hour')),
    at        timestamptz not null,
    source    text not null,
    route     text not null,
    received  bigint not null,
    succeeded bigint not null, -- attempts that were applied
    failures  bigint not null, -- attempts that failed or ended unknown
    delay_ms  bigint not null, -- from receipt to done, summed over succeeded
    primary key (span, at, source, route)
) with (fillfactor = 80);

create table redrive.pulses (
    source           text not null,
    route            text not null,
    last_received_at timestamptz,
    last_success_at  timestamptz,
    last_failure_at  timestamptz,
    primary key (source, route)
) with (fillfactor = 50);

create table redrive.rejections (
    minute timestamptz not null,
    source text not null,
    reason text not null,
    n      bigint not null,
    primary key (minute, source, reason)
);

-- A worker is live while alive_until is ahead.
create table redrive.workers (
    id          bigint primary key,
    started_at  timestamptz not null default now(),
    alive_until timestamptz not null,
    lines       text[] not null -- source/route
);

-- One rate budget for each source's API, shared by all processes.
create table redrive.provider_budgets (
    source        text primary key,
    next_at       timestamptz not null,
    blocked_until timestamptz
) with (fillfactor = 50);

-- The payload stays here, unsealed, only until a worker has taken it in.
create table redrive.outbox (
    key        text collate "C" primary key,
    type       text not null,
    digest     bytea not null,
    size       int not null,
    payload    jsonb,
    parent     bigint,
    emitted_at timestamptz not null default clock_timestamp()
);
create index outbox_waiting on redrive.outbox (emitted_at) where payload is not null;

-- +goose StatementBegin
create function redrive.emit(type text, key text, payload jsonb) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    content bytea := sha256(convert_to(jsonb_build_array(emit.type, emit.payload)::text, 'UTF8'));
    bytes int := octet_length(emit.payload::text);
begin
    if current_setting('redrive.side_effects', true) = 'none' then
        raise exception 'redrive.emit is not allowed on a route with side_effects = "none"'
            using errcode = 'prohibited_sql_statement_attempted', constraint = 'emit_needs_side_effects';
    end if;
    if coalesce(octet_length(emit.type), 0) not between 1 and 200 or coalesce(octet_length(emit.key), 0) not between 1 and 200 then
        raise exception 'redrive.emit needs a type and a key of 1 to 200 bytes each' using errcode = 'invalid_parameter_value';
    end if;
    if bytes is null or bytes > 25000000 then
        raise exception 'redrive.emit needs a payload of at most 25 MB' using errcode = 'invalid_parameter_value';
    end if;
    insert into redrive.outbox (key, type, digest, size, payload, parent)
    values (emit.key, emit.type, content, bytes, emit.payload, nullif(current_setting('redrive.event', true), '')::bigint)
    on conflict on constraint outbox_pkey do nothing;
    if not found and exists (select from redrive.outbox o where o.key = emit.key and o.digest <> content) then
        raise exception 'redrive.emit: this key was already used with another type or payload'
            using errcode = 'unique_violation', constraint = 'outbox_key_reused';
    end if;
end $$;
-- +goose StatementEnd
revoke execute on function redrive.emit from public;

-- One row for each event, for reading by id.
create view redrive.event_states as
select e.*, k.type, k.route, k.key_template,
       case when q.event is null then s.status::text else 'pending' end as state,
       coalesce(q.status, s.status) as status,
       coalesce(q.cause, s.cause) as cause,
       coalesce(q.reason, s.reason) as reason,
       coalesce(q.effect, s.effect) as effect,
       coalesce(q.attempts, s.attempts) as attempts,
       coalesce(q.revision, s.revision) as revision,
       coalesce(q.lane, s.lane) as lane,
       q.since, q.due_at, q.started_at, q.request, s.settled_at, s.restore_to
from redrive.events e
join redrive.kinds k on k.id = e.kind
left join redrive.queue q on q.event = e.id
left join redrive.settled s on s.event = e.id;

-- The event that a held event waits for, or null if its turn has just come.
-- +goose StatementBegin
create function redrive.waits_for(held bigint) returns bigint
language sql stable
begin atomic
    select case q.status
        when 'held_operation' then (
            select o.event from redrive.events e
            join redrive.operations o on (o.hash, o.source, o.account) = (e.operation, e.source, e.account)
            where e.id = q.event and o.state <> 'applied')
        when 'held_order' then coalesce(
            (select f.event from redrive.settled f
             where f.lane = q.lane and (f.position, f.event) < (q.position, q.event)
             order by f.position, f.event limit 1),
            nullif((select h.event from redrive.queue h where h.lane = q.lane order by h.lease, h.position, h.event limit 1), q.event))
    end
    from redrive.queue q where q.event = held;
end;
-- +goose StatementEnd
