-- +goose Up

-- A generation's root is the secret from which its keys derive. Each root is stored once for
-- every master key that opens the ring.
CREATE TABLE redrive.keyring (
    fingerprint text NOT NULL,
    generation integer NOT NULL CONSTRAINT generation_fits_two_bytes CHECK (generation BETWEEN 1 AND 65535),
    wrapped_root bytea NOT NULL,
    added_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (fingerprint, generation)
);
