-- The sample provider's and the sample shop's own tables. They share Redrive's database so that
-- the shop can have SQL handlers.
create schema provider;

create table provider.events (
    seq  bigint generated always as identity primary key,
    id   text not null unique,
    body text not null
);

-- How far the script has come, so that a restart goes on from there.
create table provider.script (
    began_at   timestamptz not null default now(),
    story_sent int not null default 0,
    sale_size  int not null,
    sale_sent  int not null default 0
);

create schema shop;

create table shop.deploy (rolled_back_at timestamptz);
insert into shop.deploy default values;

-- No unique key: a repeated request ships again, and the status page would show it.
create table shop.shipments (order_id text not null, shipped_at timestamptz not null default now());
create index on shop.shipments (order_id);

create table shop.crashes (order_id text primary key);
create table shop.customers (id text primary key, updated_at timestamptz not null default now());
create table shop.memberships (subscription text primary key, status text not null);
create table shop.receipts (idempotency_key text primary key);
create table shop.credits (invoice text not null, amount bigint not null);
create table shop.ledger (charge text not null, type text not null, amount bigint not null, currency text not null);

create table shop.accounts (currency text primary key, opens_at timestamptz not null);
insert into shop.accounts values ('usd', now()), ('chf', now() + interval '30 seconds');

create function shop.book_charge(event jsonb) returns void language plpgsql as $$
declare
    charge jsonb := event #> '{payload,data,object}';
begin
    if not exists (select from shop.accounts where currency = charge->>'currency' and opens_at <= now()) then
        raise exception 'no open % account to book the payment of %', charge->>'currency', charge #>> '{billing_details,name}'
            using errcode = 'foreign_key_violation', constraint = 'ledger_account_open';
    end if;
    insert into shop.ledger values (charge->>'id', event->>'type', (charge->>'amount')::bigint, charge->>'currency');
end $$;

create function shop.add_credits(event jsonb) returns void language plpgsql as $$
begin
    insert into shop.credits values (event->>'object_id', (event #>> '{payload,data,object,amount_paid}')::bigint);
    perform redrive.emit('receipt.requested', 'receipt:' || (event->>'object_id'),
        jsonb_build_object('id', event->>'object_id', 'email', event #>> '{payload,data,object,customer_email}'));
end $$;
