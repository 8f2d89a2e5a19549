-- +goose Up

-- A generation's root is the secret from which its payload, audit and cookie keys derive.
CREATE TABLE redrive.key_generations (
    generation integer PRIMARY KEY CONSTRAINT generation_fits_two_bytes CHECK (generation BETWEEN 1 AND 65535),
    created_at timestamptz NOT NULL DEFAULT now(),
    -- The root, sealed under the next generation's: whoever holds the newest root can open them all.
    sealed_root bytea
);

-- Each master key that opens the ring. It unwraps the newest root.
CREATE TABLE redrive.master_keys (
    fingerprint text PRIMARY KEY,
    added_at timestamptz NOT NULL DEFAULT now(),
    -- Public, so that a process holding one master key can wrap a new root for the others.
    public_key bytea NOT NULL,
    -- A keyed hash of public_key under the first root: a row that an outsider inserted gets no new root.
    endorsement bytea NOT NULL,
    generation integer NOT NULL REFERENCES redrive.key_generations,
    wrapped_root bytea NOT NULL
);
