-- +goose Up

-- Statements on the large tables fix their own plans, so a small sample will do.
-- The default one took a twentieth of PostgreSQL's time while receiving.
-- +goose StatementBegin
do $$
declare
    c record;
begin
    for c in select attrelid::regclass as tbl, attname from pg_attribute where attnum > 0 and attrelid = any (array[
        'redrive.events', 'redrive.payloads', 'redrive.lookups', 'redrive.queue', 'redrive.settled',
        'redrive.attempts', 'redrive.operations', 'redrive.lanes', 'redrive.batch_items']::regclass[])
    loop
        execute format('alter table %s alter %I set statistics 10', c.tbl, c.attname);
    end loop;
end $$;
-- +goose StatementEnd

-- ANALYZE keeps copies of sampled values, where erasure and retention would not reach them.
alter table redrive.payloads alter sealed set statistics 0, alter lookups set statistics 0;
alter table redrive.lookups alter hash set statistics 0;
alter table redrive.outbox alter payload set statistics 0;
alter table redrive.reconcile_finds alter sealed set statistics 0;
alter table redrive.attempts alter diagnostic set statistics 0, alter changes set statistics 0;
alter table redrive.causes alter pattern set statistics 0;
alter table redrive.notes alter body set statistics 0, alter ticket set statistics 0;
