-- Seed replaces the words that start with a colon, and runs this in one transaction.
set local jit = off;
set local work_mem = '128MB';
set local maintenance_work_mem = '256MB';

-- Building an index afterwards is several times faster than keeping it up to date.
create temp table dropped_indexes on commit drop as
select indexrelid::regclass::text as name, pg_get_indexdef(indexrelid) as definition
from pg_index
where not indisprimary and indrelid in ('redrive.events'::regclass, 'redrive.queue'::regclass, 'redrive.settled'::regclass);
do $$ begin execute (select 'drop index ' || string_agg(name, ', ') from dropped_indexes); end $$;

create temp table lines (line, source, route, family, template) on commit drop as values
    (0, 'billing', 'fulfilment', 'checkout', '{type}:{id}'),
    (1, 'billing', 'ledger', 'invoice', ''),
    (2, 'billing', 'receipts', 'charge', ''),
    (3, 'marketplace', 'payouts', 'payout', ''),
    (4, 'marketplace', 'transfers', 'transfer', ''),
    (5, 'billing', '', 'plan', '');

create temp table faults (fault, summary, pattern) on commit drop as values
    (1, 'The application answered 503', 'upstream is not ready'),
    (2, 'The application answered 422', 'BookingError: the period is closed'),
    (3, 'The connection was refused', '');

-- Each line has 60 types, and a kind's id is its line * 60 + its type + 1.
insert into redrive.kinds (source, type, route, key_template)
select source, family || '.type_' || type, route, template from lines, generate_series(0, 59) type order by line, type;

-- A cause's id is its line * 3 + its fault.
insert into redrive.causes (id, source, route, class, summary, pattern)
select line * 3 + fault, source, route, 'handler', summary, pattern from lines, faults where route <> ''
union all values (16, 'billing', '', 'unsupported', 'No route takes this type', '');

-- Two neighbours share an object, a line and a customer. A few types make up most of the traffic.
create temp table plan on commit drop as
select redrive.first_event_id(at) + n % 4194304 as id, at, n, customer,
       coalesce((:known)[customer + 1], hashint8extended(customer, 1)) as lookup,
       line * 60 + floor(60 * power((hashint4(n) & 65535) / 65536.0::float8, 3))::int + 1 as kind,
       case when status in ('failed', 'retry', 'held_order') then line * 3 + 1 + (hashint4(-n / 2) & 255) / 100
            when status = 'unsupported' then 16 else 0 end as cause,
       status::redrive.status
from generate_series(0, :events - 1) n,
lateral (select date_trunc('milliseconds', now() - interval '30 days' * ((:events - n)::float8 / :events)) as at,
                (:events - 1 - n) / 4 as from_end, (hashint4(n / 2) & 1048575) % 5 as usual_line,
                (n / 2) % greatest(1, :events / 20) as customer offset 0) a,
lateral (select case
    when n % 4 = 0 and from_end < :failed then 'failed'
    when n % 4 = 1 and from_end < :pending then case
        when usual_line = 1 and from_end < :failed then 'held_order' when from_end % 3 = 0 then 'ready' else 'retry' end
    when n % 5000 = 2 then 'unsupported'
    when n % 100 = 3 then 'dismissed'
    else 'done' end as status offset 0) s,
lateral (select case when status = 'unsupported' then 5 else usual_line end as line) l;
analyze plan, lines, faults, redrive.kinds, redrive.causes;

create temp view seeded as
select p.*, k.source, k.route, k.type, k.key_template, split_part(k.type, '.', 1) as object_kind, coalesce(c.summary, '') as summary, c.pattern,
       'evt_' || lpad(to_hex(n * 2654435761 % 4294967296), 8, '0') || lpad(to_hex(n), 8, '0') as event_id,
       o.object_id,
       case p.status when 'failed' then 2 when 'retry' then 1 when 'done' then 1 else 0 end as attempts,
       case when k.route = 'ledger' then concat_ws(chr(31), k.source, k.route, '', 'invoice', object_id) end as lane
from plan p join redrive.kinds k on k.id = p.kind left join redrive.causes c on c.id = p.cause,
lateral (select 'obj_' || lpad(to_hex(n / 2 * 2654435761 % 4294967296), 8, '0') || lpad(to_hex(n / 2), 8, '0') as object_id) o;

insert into redrive.events (id, received_at, occurred_at, variant, kind, size, operation, source, account, event_id, object_kind, object_id, operation_key, origin)
select id, at, at, 0, kind, 2500, case when key_template <> '' then md5(n::text)::uuid end, source, '', event_id, object_kind, object_id,
       case when key_template <> '' then type || ':' || event_id else '' end, 'webhook'
from seeded;

insert into redrive.queue (event, cause, position, since, due_at, kind, status, attempts, retries, line, lane, reason)
select id, cause, at, at, case status when 'ready' then at when 'retry' then now() + interval '6 hours' end,
       kind, status, attempts, attempts, source || '/' || route, lane, case when status = 'retry' then summary else '' end
from seeded where status < 'done';

insert into redrive.settled (event, cause, position, settled_at, kind, status, effect, attempts, lane, reason)
select id, cause, at, at + interval '40 milliseconds', kind, status, case when status = 'done' then 'yes' else 'no' end::redrive.effect,
       attempts, case when status = 'failed' then lane end, summary
from seeded where status >= 'done';

insert into redrive.attempts (event, started_at, number, duration_ms, late, forced, fetched, trigger, outcome, cause, diagnostic)
select id, at + number * interval '10 milliseconds', number, 5 + n % 20, false, false, false,
       case when number = 1 then 'delivery' else 'retry' end, case when status = 'done' then 'applied' else 'failed' end, summary, nullif(pattern, '')
from seeded join (values (1), (2)) tries (number) on number <= attempts;

insert into redrive.operations (hash, event, at, source, account, state)
select md5(n::text)::uuid, id, at, source, '', 'applied' from seeded where status = 'done' and key_template <> '' order by 1;

insert into redrive.lookups (hash, event) select lookup, id from plan order by 1, 2;

insert into redrive.folded_counts (kind, status, cause, n) select kind, status, cause, count(*) from plan group by 1, 2, 3;

update redrive.causes c set first_at = seen.first_at, last_at = seen.last_at
from (select cause, min(at) as first_at, max(at) as last_at from plan where cause <> 0 group by cause) seen where seen.cause = c.id;

create temp table minutes on commit drop as
select date_bin('1 minute', at, '2020-01-01Z') as at, source, route, count(*) as received, count(*) filter (where status = 'done') as succeeded,
       coalesce(sum(attempts) filter (where status <> 'done'), 0) as failures
from seeded group by 1, 2, 3;

insert into redrive.activity (span, at, source, route, received, succeeded, failures, delay_ms)
select 'minute', at, source, route, received, succeeded, failures, succeeded * 40 from minutes where at > now() - interval '2 days'
union all
select 'hour', date_bin('1 hour', at, '2020-01-01Z'), source, route, sum(received), sum(succeeded), sum(failures), sum(succeeded) * 40 from minutes group by 2, 3, 4;

insert into redrive.pulses (source, route, last_received_at, last_success_at, last_failure_at)
select source, route, max(at), max(at) filter (where succeeded > 0), max(at) filter (where failures > 0) from minutes group by 1, 2;

do $$ begin execute (select string_agg(definition, '; ') from dropped_indexes); end $$;

declare unresolved no scroll cursor for
select id, source, event_id, type, extract(epoch from at)::bigint, object_id, object_kind, customer, lookup
from seeded where status not in ('done', 'dismissed');
