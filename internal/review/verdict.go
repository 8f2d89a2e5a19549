package review

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"redrive/internal/inbox"
)

func verdictOf(tone Tone, headline, detail Sentence) Verdict {
	return Verdict{Tone: tone, Headline: headline, Detail: detail}
}

// verdict leads with the worst that is true, and mentions the next two after it.
func (o Overview) verdict(causes []Cause, rejections []Rejection) Verdict {
	findings := where(append(o.failures(causes),
		o.unworked(), o.refusing(rejections), o.paused(), o.delayed(), o.unrouted(),
	), func(v Verdict) bool { return v.Tone != "" })
	switch {
	case len(findings) > 0:
	case o.events() == 0:
		return verdictOf(ToneNeutral, say("Waiting for the first event"), say("Nothing has been received yet."))
	case o.States[inbox.Pending] > 0:
		return verdictOf(ToneGood, say("Everything is flowing"), say(counted(o.States[inbox.Pending], "event is", "events are"), " in progress, and none needs a person."))
	default:
		return verdictOf(ToneGood, say("Everything is flowing"), say("No event is waiting, and none needs a person."))
	}
	slices.SortStableFunc(findings, func(a, b Verdict) int { return trueFirst(a.Tone == ToneBad, b.Tone == ToneBad) })
	worst := findings[0]
	for _, other := range findings[1:min(len(findings), 3)] {
		worst.Also = append(worst.Also, other.Headline)
	}
	return worst
}

// failures does not let a few events that are failing now hide many that an earlier fault left behind.
func (o Overview) failures(causes []Cause) []Verdict {
	failing, affected := o.failing(causes)
	if failing.Tone != ToneBad || o.States[inbox.Failed]-affected > affected {
		return []Verdict{o.leftFailed(), failing}
	}
	return []Verdict{failing}
}

// naming names the first of some routes and counts the rest.
func naming(routes []string) string {
	switch name := Capitalised(routes[0]); len(routes) {
	case 1:
		return name
	case 2:
		return name + " and " + routes[1]
	default:
		return name + " and " + Number(int64(len(routes)-1)) + " other routes"
	}
}

// owners names who owns some routes, in the routes' order.
func owners(routes []RouteHealth) string {
	const mostNamed = 4
	var names []string
	for _, h := range routes {
		if !slices.Contains(names, h.Owner) {
			names = append(names, h.Owner)
		}
	}
	if len(names) == 1 {
		return "The owner is " + fullStop(names[0])
	}
	if len(names) > mostNamed {
		names = append(names[:mostNamed-1], Number(int64(len(names)-mostNamed+1))+" others")
	}
	last := len(names) - 1
	return "The owners are " + strings.Join(names[:last], ", ") + " and " + fullStop(names[last])
}

// routesThat returns the routes that pass a test, their names and how many events they have pending.
func (o Overview) routesThat(test func(RouteHealth) bool) (routes []RouteHealth, names []string, pending int64) {
	routes = where(o.Routes, test)
	slices.SortStableFunc(routes, func(a, b RouteHealth) int { return cmp.Compare(b.Pending+b.Failed, a.Pending+a.Failed) })
	for _, h := range routes {
		names, pending = append(names, h.Name), pending+h.Pending
	}
	return routes, names, pending
}

// failing reports the routes on which nothing has succeeded since their last failure, or whose events wait for the provider.
func (o Overview) failing(causes []Cause) (v Verdict, affected int64) {
	causes = where(causes, func(c Cause) bool { return c.Failed+c.Retrying > 0 })
	onRoute := func(h RouteHealth) []Cause {
		own := where(causes, func(c Cause) bool { return c.Source == h.Source && c.Route == h.Name })
		if slices.ContainsFunc(own, func(c Cause) bool { return !c.Recovered() && !c.OnlyWaits() }) {
			return own
		}
		// The provider's outage does not make a route's past failures present again.
		return where(own, Cause.OnlyWaits)
	}
	routes, names, _ := o.routesThat(func(h RouteHealth) bool { return len(onRoute(h)) > 0 })
	if len(routes) == 0 {
		return Verdict{}, 0
	}
	tone, since, trouble := ToneWarning, o.At, " waiting for the provider since "
	var distinct int64
	for _, h := range routes {
		for _, c := range onRoute(h) {
			if h.Late || h.Failed > 0 && !c.OnlyWaits() {
				tone = ToneBad
			}
			affected, distinct = affected+c.Total, distinct+1
			if !c.OnlyWaits() {
				trouble = " failing since "
			}
			if c.FirstAt.Before(since) {
				since = c.FirstAt
			}
		}
	}
	return verdictOf(
		tone, say(naming(names), trouble).at(since).say("; ", Number(affected), " affected, all stored"),
		say("Review traces this to ", counted(distinct, "cause", "causes"), ". ", owners(routes)),
	), affected
}

func (o Overview) unworked() Verdict {
	routes, names, pending := o.routesThat(func(h RouteHealth) bool { return h.Workers == 0 && h.Pending > 0 && h.Pause == nil })
	if len(routes) == 0 {
		return Verdict{}
	}
	detail := say("Start a process that runs the worker with this configuration.")
	if !routes[0].Configured {
		detail = say("Route ", names[0], " is no longer configured. Put it back, or replay its events to route them afresh.")
	}
	return verdictOf(ToneBad, say(naming(names), " without a running worker; ", Number(pending), " waiting, all stored"), detail)
}

// leftFailed reports the failed events that remain once their routes work again.
func (o Overview) leftFailed() Verdict {
	routes, _, _ := o.routesThat(func(h RouteHealth) bool { return h.Failed > 0 })
	if o.States[inbox.Failed] == 0 {
		return Verdict{}
	}
	detail := say("All are stored, and Review says why.")
	if len(routes) > 0 {
		detail = detail.say(" ", owners(routes))
	}
	return verdictOf(ToneBad, say(counted(o.States[inbox.Failed], "failed event needs", "failed events need"), " a person"), detail)
}

// refusing reports a source whose latest requests were all refused, as after a change of secret.
func (o Overview) refusing(rejections []Rejection) Verdict {
	const recently = 15 * time.Minute
	for _, j := range rejections {
		if o.At.Sub(j.LastAt) < recently && (j.LastReceivedAt == nil || j.LastReceivedAt.Before(j.LastAt)) {
			return verdictOf(ToneWarning, say("Requests to ", j.Source, " are being refused", aside(spaced(j.Reason))), say(j.Fix))
		}
	}
	return Verdict{}
}

func (o Overview) paused() Verdict {
	routes, names, pending := o.routesThat(func(h RouteHealth) bool { return h.Pause != nil })
	if len(routes) == 0 {
		return Verdict{}
	}
	pause, which := routes[0].Pause, "Paused"
	if len(routes) > 1 {
		which = Capitalised(names[0]) + " was paused"
	}
	return verdictOf(
		ToneWarning, say(naming(names), " paused since ").at(pause.At).say("; ", Number(pending), " waiting, all stored"),
		say(which, " by ", cmp.Or(pause.By, "Redrive"), aside(pause.Reason), ". Events are still received, and spend no retries."),
	)
}

func (o Overview) delayed() Verdict {
	routes, names, pending := o.routesThat(func(h RouteHealth) bool { return h.Late && h.Pause == nil && h.Workers > 0 })
	if len(routes) == 0 {
		return Verdict{}
	}
	return verdictOf(
		ToneWarning, say(naming(names), " delayed since ").at(*routes[0].WaitingSince).say("; ", Number(pending), " waiting, all stored"),
		say("The Delays page says why. ", owners(routes)),
	)
}

func (o Overview) unrouted() Verdict {
	count := o.States[inbox.Unsupported] + o.States[inbox.Conflict]
	if count == 0 {
		return Verdict{}
	}
	return verdictOf(
		ToneWarning, say(counted(count, "event", "events"), " stored but not run"),
		say("They are unsupported or conflict with an earlier event. Review says which."),
	)
}
