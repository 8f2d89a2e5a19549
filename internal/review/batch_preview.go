package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/inbox"
	"redrive/internal/postgres"
)

const freezeTimeout = 2 * time.Minute

const (
	whyUnknown     = "It may have taken effect."
	whyPayloadGone = "Its payload is gone."
)

var errBatchTooLarge = fault.New(fault.Invalid, "A batch can hold at most %s events. Narrow the filter, for example by time.", Number(MaxBatchEvents))

var risksGravestFirst = []Risk{RiskUnknown, RiskExternal, RiskIdempotent, RiskLocal, RiskStale, RiskAlreadyApplied, RiskNoRoute, RiskNoRefetch, RiskPayloadGone}

// PreviewBatch freezes a set of events, each at its present revision, and splits it by risk. Nothing runs yet.
func (s *Service) PreviewBatch(ctx context.Context, p *access.Principal, req BatchRequest) (Batch, error) {
	ctx, cancel := context.WithTimeout(ctx, freezeTimeout)
	defer cancel()
	req.Action = audit.Action(strings.ToLower(strings.TrimSpace(string(req.Action))))
	perm, known := actionPermissions[req.Action]
	if !known || req.Action == audit.Restore {
		perm = config.EventsReplay
	}
	if err := s.authorise(ctx, p, perm, audit.Record{Action: AuditBatchPreview}); err != nil {
		return Batch{}, err
	}
	if !known || req.Action == audit.Restore {
		return Batch{}, fault.New(fault.Invalid, "A batch's action must be replay, refetch, dismiss or mark_done.")
	}
	filter, err := req.Filter.clean()
	if err != nil {
		return Batch{}, err
	}
	scope := p.Scope(perm)
	var view Batch
	err = postgres.InTx(ctx, s.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, pinnedPlans+`; SET LOCAL work_mem = '32MB'`); err != nil {
			return err
		}
		set, err := s.chooseEvents(ctx, tx, scope, filter, req)
		if err != nil {
			return err
		}
		summary, err := causeSummary(ctx, tx, scope, filter.Cause)
		if err != nil {
			return err
		}
		b, err := insertBatch(ctx, tx, p.Actor, req, filter.Sentence(summary).say(set.words))
		if err != nil {
			return err
		}
		b.NotFound = set.notFound
		if err := s.freeze(ctx, tx, b, scope, set); err != nil {
			return err
		}
		view = b.view(p)
		return b.save(ctx, tx)
	})
	return view, err
}

func causeSummary(ctx context.Context, tx pgx.Tx, scope access.Scope, cause int64) (string, error) {
	if cause == 0 {
		return "", nil
	}
	var source, summary string
	err := tx.QueryRow(ctx, `SELECT source, summary FROM redrive.causes WHERE id = $1::bigint`, cause).Scan(&source, &summary)
	if errors.Is(err, pgx.ErrNoRows) || err == nil && !scope.Has(source) {
		return "", errNoCause
	}
	return summary, err
}

func insertBatch(ctx context.Context, tx pgx.Tx, by audit.Actor, req BatchRequest, description Sentence) (*storedBatch, error) {
	var id int64
	err := tx.QueryRow(ctx, `
		INSERT INTO redrive.batches (action, description, include_unknown, created_by)
		VALUES ($1::text, $2::jsonb, $3::boolean, $4::jsonb) RETURNING id`,
		string(req.Action), []Phrase(description), req.IncludeUnknown, by).Scan(&id)
	if err != nil {
		return nil, fmt.Errorf("create a batch: %w", err)
	}
	return loadBatch(ctx, tx, id, noLock)
}

// freezeSQL stores the chosen events as items and counts them by route and risk. The risk is empty where
// it is that of the route. Each lateral join is an index probe, so the cost follows the set and not the tables.
const freezeSQL = `
	WITH rated AS MATERIALIZED (
		SELECT e.id, e.revision, e.at, m.route, CASE
			WHEN @runs_handler::boolean AND (SELECT true FROM redrive.payloads WHERE event = e.id) IS NULL THEN 'payload_gone'
			WHEN (@why_no_refetch::text[])[m.route + 1] <> '' THEN 'no_refetch'
			WHEN e.effect = 'unknown' THEN 'unknown'
			WHEN e.effect = 'yes' OR e.operation IS NOT NULL AND (
				SELECT state = 'applied' FROM redrive.operations o
				WHERE (o.hash, o.source, o.account) = (e.operation, e.source, e.account)) THEN 'already_applied'
			WHEN (SELECT applied_at > e.occurred_at FROM redrive.lanes WHERE lane = e.lane) THEN 'stale'
			-- An independent route has no lanes, so there the object's latest few events have to tell.
			WHEN e.object_id <> '' AND EXISTS (
				SELECT FROM (
					SELECT id, kind, account, object_kind, occurred_at FROM redrive.events
					WHERE object_id <> '' AND object_id BETWEEN e.object_id AND e.object_id ORDER BY object_id DESC, id DESC LIMIT @related::int) other
				WHERE other.occurred_at > e.occurred_at AND (other.account, other.object_kind) = (e.account, e.object_kind)
					AND (@route_of_kind::jsonb -> other.kind::text)::int = m.route
					AND (SELECT status = 'done' AND effect = 'yes' FROM redrive.settled WHERE event = other.id)) THEN 'stale'
			ELSE '' END AS risk
		FROM (SELECT event FROM (%s) matching LIMIT @most::int) chosen
		CROSS JOIN LATERAL (
			SELECT id, kind, revision, effect, operation, source, account, object_kind, object_id, occurred_at, coalesce(occurred_at, received_at) AS at,
				concat_ws(chr(31), source, route, account, object_kind, object_id) AS lane -- a settled event has left its lane
			FROM redrive.event_states WHERE id = chosen.event LIMIT 1) e
		CROSS JOIN LATERAL (SELECT (@route_of_kind::jsonb -> e.kind::text)::int AS route) m
		WHERE m.route IS NOT NULL
	), stored AS (
		INSERT INTO redrive.batch_items (batch, event, state, route, ordinal, revision, why)
		SELECT @batch::bigint, id, (CASE why WHEN '' THEN 'waiting' ELSE 'left_out' END)::redrive.item_state,
			route, row_number() OVER (ORDER BY at, id), revision, why
		FROM rated, LATERAL (SELECT CASE
			WHEN risk = 'payload_gone' THEN @why_gone::text
			WHEN risk = 'no_refetch' THEN (@why_no_refetch::text[])[route + 1]
			WHEN risk = 'unknown' AND NOT @include_unknown::boolean THEN @why_unknown::text
			ELSE '' END AS why) exclusion
	)
	SELECT route, risk, count(*) FROM rated GROUP BY route, risk`

func (s *Service) freeze(ctx context.Context, tx pgx.Tx, b *storedBatch, scope access.Scope, set chosenEvents) error {
	routeOfKind, err := s.planRoutes(ctx, tx, b, scope)
	if err != nil {
		return err
	}
	whyNoRefetch := s.whyNoRefetch(b)
	args := pgx.NamedArgs{
		"batch": b.ID, "most": MaxBatchEvents + 1, "route_of_kind": routeOfKind, "runs_handler": b.Action.RunsHandler(),
		"include_unknown": b.IncludeUnknown, "why_gone": whyPayloadGone, "why_unknown": whyUnknown, "related": mostRelated,
		"why_no_refetch": whyNoRefetch,
	}
	rows, _ := tx.Query(ctx, fmt.Sprintf(freezeSQL, set.sql), merged(args, set.args))
	var index, count int
	var risk Risk
	_, err = pgx.ForEachRow(rows, []any{&index, &risk, &count}, func() error {
		route := b.routes[index]
		b.Sources = append(b.Sources, route.Source)
		share := RiskShare{
			Risk: cmp.Or(risk, route.risk()), Source: route.Source, Route: route.Name, SideEffects: route.SideEffects, Effect: route.Effect, Count: count,
		}
		if risk == RiskNoRefetch {
			share.Why = whyNoRefetch[index]
		}
		b.Risks = append(b.Risks, share)
		return nil
	})
	if err != nil {
		return fmt.Errorf("freeze a batch: %w", err)
	}
	b.Sources = sortedSet(b.Sources)
	slices.SortFunc(b.Risks, func(x, y RiskShare) int {
		return cmp.Or(slices.Index(risksGravestFirst, x.Risk)-slices.Index(risksGravestFirst, y.Risk), y.Count-x.Count, cmp.Compare(x.Route, y.Route))
	})
	if b.total(); b.Total+b.LeftOut > MaxBatchEvents {
		return errBatchTooLarge
	}
	return nil
}

// whyNoRefetch says for each of a refetch's routes why none of its events can run, if so.
func (s *Service) whyNoRefetch(b *storedBatch) []string {
	why := make([]string, len(b.routes))
	for i, planned := range b.routes {
		if route := s.route(planned.Source, planned.Name); b.Action == audit.Refetch && route != nil && !planned.Guessed {
			why[i] = inbox.WhyNoRefetch(route)
		}
	}
	return why
}

// total adds up the shares of a preview.
func (b *storedBatch) total() {
	b.Total, b.LeftOut = 0, 0
	for i := range b.Risks {
		share := &b.Risks[i]
		share.LeftOut = share.Risk == RiskPayloadGone || share.Risk == RiskNoRefetch || share.Risk == RiskUnknown && !b.IncludeUnknown
		if share.LeftOut {
			b.LeftOut += share.Count
		} else {
			b.Total += share.Count
		}
	}
}

// planRoutes fills b.routes, and returns the place in it of each kind of event in scope.
func (s *Service) planRoutes(ctx context.Context, tx pgx.Tx, b *storedBatch, scope access.Scope) (map[int]int, error) {
	routeOfKind := map[int]int{}
	var kind int
	var source, eventType, name string
	rows, _ := tx.Query(ctx, `SELECT id, source, type, route FROM redrive.kinds WHERE $1::boolean OR source = ANY($2::text[])`, scope.All, scope.Sources)
	_, err := pgx.ForEachRow(rows, []any{&kind, &source, &eventType, &name}, func() error {
		route := s.routeToRun(source, eventType, name)
		if !slices.Contains(b.routes, route) {
			b.routes = append(b.routes, route)
		}
		routeOfKind[kind] = slices.Index(b.routes, route)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read kinds: %w", err)
	}
	return routeOfKind, nil
}

// routeToRun says where events of a kind would run. For those that will be routed afresh,
// only the payload could tell, so it names the gravest of the routes that take their type.
func (s *Service) routeToRun(source, eventType, name string) batchRoute {
	var candidates []*config.Route
	if route := s.route(source, name); route != nil {
		candidates = append(candidates, route)
	} else if src := s.cfg.Sources[source]; src != nil {
		candidates = slices.DeleteFunc(slices.Clone(src.Routes), func(r *config.Route) bool { return !r.TakesType(eventType) })
	}
	planned := batchRoute{Source: source, Guessed: len(candidates) > 1}
	for _, route := range candidates {
		if graver(planned.SideEffects, route.SideEffects) != planned.SideEffects {
			planned.Name, planned.SideEffects, planned.Effect = route.Name, route.SideEffects, route.Effect
		}
	}
	return planned
}

func (r batchRoute) risk() Risk {
	switch r.SideEffects {
	case config.External:
		return RiskExternal
	case config.Idempotent:
		return RiskIdempotent
	case config.None:
		return RiskLocal
	}
	return RiskNoRoute
}
