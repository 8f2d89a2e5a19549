package access

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/postgres"
)

// setting names a part of the configuration whose changes are recorded.
type setting struct{ kind, name string }

const (
	routeSetting  = "route"
	sourceSetting = "source"
)

// RecordConfiguration appends a record for each role, set of grants, source and route that differs
// from what the trail last said. Processes that start together record a change once.
func (s *Service) RecordConfiguration(ctx context.Context) error {
	current := s.describeSettings()
	err := s.change(ctx, func(ctx context.Context, tx pgx.Tx) ([]*audit.Record, error) {
		recorded, err := lockSettings(ctx, tx)
		if err != nil {
			return nil, err
		}
		either := maps.Clone(recorded)
		maps.Copy(either, current)
		var records []*audit.Record
		var writes pgx.Batch
		for _, key := range slices.SortedFunc(maps.Keys(either), func(a, b setting) int {
			return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name))
		}) {
			if recorded[key] == current[key] {
				continue
			}
			records = append(records, settingRecords(key, recorded[key], current[key])...)
			writes.Queue(`DELETE FROM redrive.recorded_settings WHERE kind = $1::text AND name = $2::text`, key.kind, key.name)
			if current[key] != "" {
				writes.Queue(`INSERT INTO redrive.recorded_settings (kind, name, description) VALUES ($1::text, $2::text, $3::text)`,
					key.kind, key.name, current[key])
			}
		}
		return records, tx.SendBatch(ctx, &writes).Close()
	})
	if err != nil {
		return fmt.Errorf("record changes to the configuration: %w", err)
	}
	return nil
}

const settingsLock = 0x72656472697665_61 // "redrive", "a" for access

func lockSettings(ctx context.Context, tx pgx.Tx) (map[setting]string, error) {
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1::bigint)`, int64(settingsLock)); err != nil {
		return nil, err
	}
	var (
		recorded    = map[setting]string{}
		key         setting
		description string
	)
	rows, _ := tx.Query(ctx, `SELECT kind, name, description FROM redrive.recorded_settings`)
	_, err := pgx.ForEachRow(rows, []any{&key.kind, &key.name, &description}, func() error {
		recorded[key] = description
		return nil
	})
	return recorded, err
}

// settingRecords tells of a route that has changed source as two changes, one for the auditors of each.
func settingRecords(key setting, before, after string) []*audit.Record {
	if key.kind == routeSetting && before != "" && after != "" && sourceOfRoute(before) != sourceOfRoute(after) {
		return []*audit.Record{settingRecord(key, before, ""), settingRecord(key, "", after)}
	}
	return []*audit.Record{settingRecord(key, before, after)}
}

// sourceOfRoute reads the first fact of a route's description, which is all that is left of a removed route.
func sourceOfRoute(description string) string {
	source, _, _ := strings.Cut(strings.TrimPrefix(description, "source: "), ";")
	return source
}

func settingRecord(key setting, before, after string) *audit.Record {
	verb := "Changed"
	switch {
	case before == "":
		verb = "Added"
	case after == "":
		verb = "Removed"
	}
	record := &audit.Record{
		Actor: audit.System, Action: ActionConfigure, Allowed: true,
		Reason: verb + " " + key.kind + " " + key.name,
		Detail: map[string]string{"kind": key.kind, "name": key.name, "before": before, "after": after},
	}
	switch key.kind {
	case sourceSetting:
		record.Source = key.name
	case routeSetting:
		record.Route, record.Source = key.name, sourceOfRoute(cmp.Or(after, before))
	}
	return record
}

// describeSettings leaves out secrets and header values.
func (s *Service) describeSettings() map[setting]string {
	described := map[setting]string{}
	if o := s.cfg.OIDC; o != nil {
		described[setting{"sign-in with", "OIDC"}] = facts("issuer", o.Issuer, "client_id", o.ClientID,
			"groups_claim", o.GroupsClaim, "hosted_domain", o.HostedDomain)
	}
	grants := map[string][]string{}
	for _, g := range s.cfg.Grants {
		grants[g.Role] = append(grants[g.Role], facts("groups", set(g.Groups), "emails", set(g.Emails),
			"subjects", set(g.Subjects), "sources", cmp.Or(set(g.Sources), "all")))
	}
	for role, each := range grants {
		slices.Sort(each)
		described[setting{"grants of role", role}] = strings.Join(each, "\n")
	}
	for role, permissions := range s.cfg.Roles {
		described[setting{"role", role}] = facts("permissions", cmp.Or(set(permissions), "none"))
	}
	for name, source := range s.cfg.Sources {
		if !source.Builtin {
			described[setting{sourceSetting, name}] = facts("provider", source.Provider, "owner", source.Owner,
				"accounts", set(source.Accounts), "ignore", set(source.Ignore), "show", set(source.Show), "lookup", set(source.Lookup),
				"keep_payloads", config.FormatDuration(source.KeepPayloads), "keep_events", config.FormatDuration(source.KeepEvents))
		}
	}
	for _, route := range s.cfg.Routes {
		described[setting{routeSetting, route.Name}] = s.describeRoute(route)
	}
	return described
}

func (s *Service) describeRoute(r *config.Route) string {
	var follows, fingerprint string
	if place := slices.Index(r.Source.Routes, r); place > 0 {
		follows = r.Source.Routes[place-1].Name // order matters: the first match takes an event
	}
	if r.URL != "" {
		// A URL's path can be a secret, but a change to it must show.
		sum := s.vault.OperationHash("route: url", r.URL)
		fingerprint = fmt.Sprintf("%x", sum[:4])
	}
	return facts("source", r.Source.Name, "after route", follows, "types", set(r.Types), "when", r.Conditions,
		"handler", cmp.Or(r.Function, origin(r.URL)), "url fingerprint", fingerprint, "headers", set(slices.Collect(maps.Keys(r.Headers))),
		"ordering", string(r.Ordering), "operation_key", r.Key.String(), "side_effects", string(r.SideEffects), "effect", r.Effect,
		"owner", r.Owner, "retry", fmt.Sprint(r.Retry), "timeout", r.Timeout.String())
}

func origin(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host
}

// facts joins pairs of label and value, without those whose value is empty.
func facts(pairs ...string) string {
	var stated []string
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			stated = append(stated, pair[0]+": "+pair[1])
		}
	}
	return postgres.Text(strings.Join(stated, "; "))
}

// set lists values whose order means nothing.
func set[T ~string](values []T) string {
	if len(values) == 0 {
		return ""
	}
	return fmt.Sprintf("%q", slices.Sorted(slices.Values(values)))
}
