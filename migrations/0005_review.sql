-- +goose Up

-- What people have decided about a cause. A cause without a row is open and unassigned.
create table redrive.triage (
    cause       bigint primary key,
    assignee    text not null default '',
    status      text not null default 'open' constraint triage_status_is_known check (status in ('open', 'investigating', 'resolved')),
    resolved_at timestamptz,
    constraint resolved_has_a_time check ((status = 'resolved') = (resolved_at is not null))
);

-- One row for each cause. An error that returns after it was resolved reopens it.
create view redrive.cause_states as
select c.*,
       coalesce(t.assignee, '') as assignee,
       case when c.last_at > t.resolved_at then 'reopened' else coalesce(t.status, 'open') end as status,
       t.resolved_at
from redrive.causes c
left join redrive.triage t on t.cause = c.id;

-- Notes and escalations. Their text is kept out of the trail, so that it can be erased.
create table redrive.notes (
    seq        bigint primary key, -- its audit record
    at         timestamptz not null,
    event      bigint,
    cause      bigint,
    escalation boolean not null,
    waiting    boolean not null,   -- an escalation whose event has not yet been seen to end
    author     text not null,
    body       text not null,
    ticket     text not null,      -- an http or https link, or empty
    constraint note_has_one_subject check (num_nonnulls(event, cause) = 1),
    constraint only_escalations_wait check (escalation or not waiting)
);
create index notes_event on redrive.notes (event, seq) where event is not null;
create index notes_cause on redrive.notes (cause, seq) where cause is not null;
create index notes_waiting on redrive.notes (seq) where waiting;

-- Escalations whose customer is still waiting. Each follows its event to the
-- cause that it has now, which is 0 for an event that is merely late.
create view redrive.open_escalations as
select n.seq, n.at, n.event, n.author, n.body, n.ticket, e.cause, e.source, e.route, e.event_id
from redrive.notes n
cross join lateral (select * from redrive.event_states where id = n.event limit 1) e
where n.waiting and e.state not in ('done', 'dismissed');

-- A frozen set of single actions. The counts are kept with every change to the
-- items, so that progress is read from this row alone.
create table redrive.batches (
    id              bigint generated always as identity primary key,
    version         bigint not null default 0, -- moves with every change, so that a feeder notices another
    action          text not null constraint batch_action_is_known check (action in ('replay', 'refetch', 'dismiss', 'mark_done')),
    state           text not null default 'preview'
                    constraint batch_state_is_known check (state in ('preview', 'running', 'halted', 'cancelled', 'finished')),
    description     jsonb not null,             -- the phrases of a sentence
    include_unknown boolean not null,
    sources         text[] not null default '{}',
    routes          jsonb not null default '[]', -- as previewed; batch_items.route counts into it from 0
    risks           jsonb not null default '[]',
    not_found       jsonb not null default '{}', -- pasted terms that matched nothing, until the batch starts
    created_at      timestamptz not null default now(),
    created_by      jsonb not null,
    started_at      timestamptz,
    started_by      jsonb not null default '{}',
    credential      text not null default '',    -- of whoever last started it
    start_records   bigint[] not null default '{}', -- its line in the trail for each of sources
    reason          text not null default '',
    ended_at        timestamptz,
    halt            text not null default '',
    halt_reason     text not null default '',

    total           int not null default 0,      -- without those left out
    left_out        int not null default 0,
    outstanding     int not null default 0,      -- requested or held
    held            int not null default 0,
    succeeded       int not null default 0,
    failed          int not null default 0,
    skipped         int not null default 0,
    skips           jsonb not null default '{}', -- how many for each reason
    waits           jsonb not null default '[]',

    pacing          jsonb not null default '{}',
    constraint batch_counts_add_up check (
        least(held, succeeded, failed, skipped) >= 0 and held <= outstanding
        and outstanding + succeeded + failed + skipped <= total)
) with (fillfactor = 50);
create index batches_state on redrive.batches (state, id);
-- A stopped batch may still have requests to take back or to judge.
create index batches_active on redrive.batches (id) where state = 'running' or outstanding > 0;

create type redrive.item_state as enum ('waiting', 'requested', 'held', 'succeeded', 'failed', 'skipped', 'left_out');

-- The primary key finds a route's next items without reading past those of a paused route.
create table redrive.batch_items (
    batch    bigint not null,
    event    bigint not null,
    request  bigint,       -- the audit record that asked for it
    moved_at timestamptz,  -- into its state
    state    redrive.item_state not null,
    route    int not null,
    ordinal  int not null, -- oldest provider time first
    revision int not null,
    why      text not null default '',
    primary key (batch, state, route, ordinal)
) with (autovacuum_vacuum_scale_factor = 0.02);
create index batch_items_skipped on redrive.batch_items (event, batch) where state = 'skipped';

-- The events that a lookup found, frozen for erasure. The term itself is never stored.
create table redrive.erasures (
    id         bigint generated always as identity primary key,
    created_at timestamptz not null default now(),
    created_by jsonb not null,
    sources    text[] not null,
    events     bigint[] not null,
    erased     bigint[] not null default '{}', -- so far: an erasure commits in steps
    dismissed  bigint[] not null default '{}',
    receipt    jsonb -- once carried out
);
create index erasures_previewed on redrive.erasures (created_at) where receipt is null;

-- Requests to check a source against its provider now. The worker reads them.
create table redrive.reconcile_requests (
    seq     bigint primary key, -- its audit record
    source  text not null,
    since   timestamptz,        -- null to go on from the cursor
    dry_run boolean not null,
    actor   jsonb not null,
    at      timestamptz not null
);
create index reconcile_requests_source on redrive.reconcile_requests (source, seq);
