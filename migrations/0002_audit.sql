-- +goose Up

-- 0 and '' mean "none". There are no foreign keys: the trail outlives what it describes.
CREATE TABLE redrive.audit (
    seq bigint PRIMARY KEY CONSTRAINT seq_is_positive CHECK (seq > 0),
    at timestamptz NOT NULL, -- never decreases along seq
    event bigint NOT NULL,
    batch bigint NOT NULL,
    request bigint NOT NULL, -- on an outcome record, the seq that it ends
    generation integer NOT NULL, -- of the key that made hash; never decreases along seq
    allowed boolean NOT NULL,
    external_side_effects boolean NOT NULL,
    in_batch boolean NOT NULL GENERATED ALWAYS AS (batch <> 0 AND event <> 0) STORED,
    action text COLLATE "C" NOT NULL,
    actor_name text COLLATE "C" NOT NULL,
    source text COLLATE "C" NOT NULL,
    event_id text COLLATE "C" NOT NULL,
    actor_issuer text NOT NULL,
    actor_subject text NOT NULL,
    actor_via text NOT NULL,
    actor_address text NOT NULL,
    account text NOT NULL,
    type text NOT NULL,
    object_id text NOT NULL,
    operation_key text NOT NULL,
    route text NOT NULL,
    reason text NOT NULL,
    side_effects text NOT NULL,
    outcome text NOT NULL,
    detail json NOT NULL, -- not jsonb: its very bytes are hashed
    hash bytea NOT NULL -- keyed, over the previous record's hash and every other stored column
);

-- One index serves every combination of the filters that have few values: see List. Ordering by
-- seq + 0 keeps the planner from walking the primary key in the hope of an early match.
CREATE INDEX audit_kind ON redrive.audit (allowed, external_side_effects, in_batch, action, actor_name, source, (seq + 0));
CREATE INDEX audit_batch ON redrive.audit (batch, (seq + 0)) WHERE batch <> 0;
CREATE INDEX audit_event ON redrive.audit (event) WHERE event <> 0;
CREATE INDEX audit_event_id ON redrive.audit (hashtext(event_id)) WHERE event_id <> '';
CREATE INDEX audit_request ON redrive.audit (request) WHERE request <> 0;

-- +goose StatementBegin
CREATE FUNCTION redrive.refuse_audit_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the audit trail is append-only: % is not allowed', TG_OP USING ERRCODE = 'insufficient_privilege';
END $$;
-- +goose StatementEnd

CREATE TRIGGER audit_is_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON redrive.audit
    FOR EACH STATEMENT EXECUTE FUNCTION redrive.refuse_audit_change();
ALTER TABLE redrive.audit ENABLE ALWAYS TRIGGER audit_is_append_only;

-- The first seq whose record is not older than moment, found by bisection, which saves an index.
-- +goose StatementBegin
CREATE FUNCTION redrive.audit_seq_at(moment timestamptz) RETURNS bigint LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    low bigint := 1;
    high bigint := (SELECT coalesce(max(seq), 0) + 1 FROM redrive.audit);
    middle bigint;
BEGIN
    WHILE low < high LOOP
        middle := low + (high - low) / 2;
        IF (SELECT at FROM redrive.audit WHERE seq >= middle ORDER BY seq LIMIT 1) < moment THEN
            low := middle + 1;
        ELSE
            high := middle;
        END IF;
    END LOOP;
    RETURN low;
END $$;
-- +goose StatementEnd

-- What verification last found. It is signed, so that editing it cannot vouch for an edited trail.
CREATE TABLE redrive.audit_checkpoint (
    only_row boolean PRIMARY KEY DEFAULT true CONSTRAINT one_checkpoint CHECK (only_row),
    status bytea NOT NULL,
    generation integer NOT NULL,
    signature bytea NOT NULL
);
INSERT INTO redrive.audit_checkpoint (status, generation, signature) VALUES ('', 0, '');
