-- +goose Up

-- Everything that proves who someone is: sign-in links, browser sessions and API tokens.
CREATE TABLE redrive.credentials (
    id           text PRIMARY KEY,
    kind         text NOT NULL CONSTRAINT credentials_kind CHECK (kind IN ('link', 'session', 'token')),
    secret_hash  bytea NOT NULL UNIQUE,
    via          text NOT NULL CONSTRAINT credentials_via CHECK (via IN ('oidc', 'link', 'token')),
    issuer       text NOT NULL,
    subject      text NOT NULL,
    name         text NOT NULL,
    -- What the OpenID provider said at sign-in. Grants are matched against it on each request.
    email        text NOT NULL,
    groups       text[],
    notice       text NOT NULL,
    -- What a link or token was issued for. NULL sources means all of them.
    role         text NOT NULL,
    sources      text[],
    created_at   timestamptz NOT NULL DEFAULT now(),
    last_used_at timestamptz,
    expires_at   timestamptz NOT NULL,
    -- Signed out, or a link used up. Unlike revocation, this does not stop a running batch.
    ended_at     timestamptz,
    revoked_at   timestamptz,
    CONSTRAINT credentials_role_unless_oidc CHECK ((via = 'oidc') = (role = ''))
);

CREATE INDEX credentials_by_expiry ON redrive.credentials (expires_at);

-- The grants, roles, sources and routes as the audit trail last described them.
CREATE TABLE redrive.recorded_settings (
    kind        text NOT NULL,
    name        text NOT NULL,
    description text NOT NULL,
    PRIMARY KEY (kind, name)
);
