package review

import (
	"math"
	"time"
)

const (
	minWindow = 10
	maxWindow = 20_000
	// windowSeconds of work are kept outstanding: enough to keep workers busy, and quick to take back.
	windowSeconds = 0.5
	// maxBurst is how much unused rate a batch may catch up on.
	maxBurst = 250 * time.Millisecond
	// paceSeconds is how long the observed pace remembers.
	paceSeconds = 2.0
)

// pacing decides how many events a running batch may ask for. Its times are the database's.
type pacing struct {
	Rate     float64   `json:"rate"`      // 0 for none
	NextAt   time.Time `json:"next_at"`   // when the rate allows the next event
	TrialEnd int       `json:"trial_end"` // halt once this many have been tried; 0 for no trial
	Grown    int       `json:"grown"`     // the window that successes have earned
	Pace     float64   `json:"pace"`
	PacedAt  time.Time `json:"paced_at"`
	Streak   int       `json:"streak"` // failures in a row
}

// window is how many requests may be outstanding at once.
func (p *pacing) window() int {
	size := p.Grown
	if p.Rate > 0 {
		size = int(p.Rate * windowSeconds)
	}
	return min(max(size, minWindow), maxWindow)
}

// due is how many events the rate allows now.
func (p *pacing) due(now time.Time) int {
	switch {
	case p.Rate == 0:
		return math.MaxInt
	case now.Before(p.NextAt):
		return 0
	}
	return 1 + int(min(now.Sub(p.NextAt), maxBurst).Seconds()*p.Rate)
}

// spend charges n events to the rate.
func (p *pacing) spend(n int, now time.Time) {
	if p.Rate == 0 {
		return
	}
	if earliest := now.Add(-maxBurst); p.NextAt.Before(earliest) {
		p.NextAt = earliest
	}
	p.NextAt = p.NextAt.Add(time.Duration(math.Ceil(float64(n) / p.Rate * float64(time.Second))))
}

// observe takes in how some items ended. Each success widens the window by one,
// as far as the observed pace bears out, and any failure halves it.
func (p *pacing) observe(succeeded, failed int, now time.Time) {
	if succeeded+failed == 0 {
		return
	}
	p.Pace, p.PacedAt = p.paceAt(now)+float64(succeeded+failed)/paceSeconds, now
	if failed > 0 {
		p.Grown /= 2
		return
	}
	p.Grown = min(max(p.Grown, minWindow)+succeeded, minWindow+int(p.Pace*windowSeconds))
}

// paceAt is the number of items ending each second, the recent ones weighing most.
func (p *pacing) paceAt(now time.Time) float64 {
	return p.Pace * math.Exp(-max(now.Sub(p.PacedAt).Seconds(), 0)/paceSeconds)
}
