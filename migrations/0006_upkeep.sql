-- +goose Up

-- One row for each source. Whoever holds its lease checks it against the provider.
create table redrive.reconcile_sources (
    source          text primary key,
    first_ran_at    timestamptz not null,         -- what came before, the application has handled itself
    last_run_at     timestamptz,
    retry_at        timestamptz,                  -- sooner than the schedule, after provider trouble
    troubles        int not null default 0,       -- such runs in a row
    handled_through bigint not null default 0,    -- the last request that has ended
    accounts_seen   text[] not null default '{}', -- in webhooks, up to the event seen_through
    seen_through    bigint not null default 0,
    lease           bigint,
    lease_until     timestamptz
) with (fillfactor = 50);

-- How far each account has been checked. The provider's own account is ''.
create table redrive.reconcile_cursors (
    source          text not null,
    account         text not null,
    starts_at       timestamptz not null,
    checked_through timestamptz,
    problem         text not null default '',
    gap_from        timestamptz, -- a stretch that the provider no longer kept when its turn came
    gap_to          timestamptz,
    gap_found_at    timestamptz,
    recovered       bigint not null default 0,
    primary key (source, account)
) with (fillfactor = 50);

-- A listing that is under way, so that another process can go on with it.
create table redrive.reconcile_windows (
    id         bigint generated always as identity primary key,
    source     text not null,
    account    text not null,
    request    bigint not null, -- 0 unless it is a dry run or goes back
    from_at    timestamptz not null,
    to_at      timestamptz not null,
    types      text[] not null,
    next_page  text default '', -- null once the last page has been read
    listed     bigint not null default 0,
    missing    bigint not null default 0,
    touched_at timestamptz not null default now(),
    unique (source, account, request)
);

-- Providers list newest first, so events whose order matters wait here for the older ones.
create table redrive.reconcile_finds (
    listing     bigint not null references redrive.reconcile_windows on delete cascade,
    event_id    text collate "C" not null,
    occurred_at timestamptz not null,
    place       bigint not null, -- in the provider's list
    waits       boolean not null,
    sealed      bytea,           -- null in a dry run
    primary key (listing, event_id)
);
create index reconcile_finds_order on redrive.reconcile_finds (listing, waits, occurred_at, place desc);

-- What became of a row of reconcile_requests, from when a worker took it up.
create table redrive.reconcile_runs (
    seq         bigint primary key,
    started_at  timestamptz not null default now(),
    finished_at timestamptz,
    accounts    text[] not null default '{}', -- those it has finished
    listed      bigint not null default 0,
    missing     bigint not null default 0,    -- taken in, unless it is a dry run
    note        text not null default '',     -- what it could not cover
    error       text not null default ''
);

-- A gap is shown for thirty days after it was found.
create view redrive.reconciliations as
select c.source, c.account, c.checked_through, s.lease_until, s.last_run_at, c.problem, c.recovered,
       (select min(r.at) from redrive.reconcile_requests r where r.source = s.source and r.seq > s.handled_through) as requested_at,
       case when c.gap_found_at > now() - interval '30 days' then c.gap_from end as gap_from,
       case when c.gap_found_at > now() - interval '30 days' then c.gap_to end as gap_to
from redrive.reconcile_cursors c
join redrive.reconcile_sources s using (source);

-- Retention walks each source's events once in id order for their payloads, and once for their rows.
create table redrive.retention_cursors (
    source  text not null,
    part    text not null constraint retention_part_is_known check (part in ('payloads', 'events')),
    keep    interval not null, -- as last configured, for when the source no longer is
    through bigint not null default 0,
    primary key (source, part)
) with (fillfactor = 50);

-- Events that the walk passed before they were due. None can be due sooner than keep after since.
create table redrive.retention_deferrals (
    source text not null,
    part   text not null,
    since  timestamptz not null,
    event  bigint not null,
    primary key (source, part, since, event)
);

-- Keyed hashes of removed events that the provider may still list.
create table redrive.expired_events (
    hash      uuid primary key,
    forget_at timestamptz not null
);
create index expired_events_forget on redrive.expired_events (forget_at);

alter table redrive.notes add constraint notes_go_with_their_event foreign key (event) references redrive.events on delete cascade;

-- Each row is something that is wrong now, or was lately, and has one alert.
create table redrive.alert_episodes (
    subject   text primary key,
    type      text not null,
    began_at  timestamptz not null default now(),
    sent      boolean not null default false,
    quiet     interval not null, -- how long it has to stay away for the episode to be over
    left_at   timestamptz        -- since when it has
);
