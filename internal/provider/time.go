package provider

import (
	"strconv"
	"strings"
	"time"
)

var timeLayouts = []string{time.RFC3339, time.RFC1123Z, time.RFC1123, "2006-01-02 15:04:05 -0700", "2006-01-02T15:04:05", time.DateTime}

// parseTime reads Unix seconds (with a fraction or without), milliseconds, microseconds or a
// date, which without a zone is UTC. Anything else, or outside the years 1970 to 9999, is zero.
func parseTime(text string) time.Time {
	var at time.Time
	whole, fraction, _ := strings.Cut(text, ".")
	if strings.Trim(whole, "0123456789") == "" {
		at = unixTime(whole, fraction)
	} else {
		for _, layout := range timeLayouts {
			if parsed, err := time.Parse(layout, text); err == nil {
				at = parsed
				break
			}
		}
	}
	if at = at.UTC(); at.Unix() <= 0 || at.Year() > 9999 {
		return time.Time{}
	}
	return at
}

func unixTime(whole, fraction string) time.Time {
	n, err := strconv.ParseInt(whole, 10, 64)
	switch {
	case err != nil:
		return time.Time{}
	case n >= 1e14:
		return time.UnixMicro(n)
	case n >= 1e11:
		return time.UnixMilli(n)
	case fraction == "":
		return time.Unix(n, 0)
	}
	nanos, _ := strconv.ParseUint((fraction + "000000000")[:9], 10, 30)
	return time.Unix(n, int64(nanos)) //nolint:gosec // parsed as 30 bits
}

func unixText(at time.Time) string { return strconv.FormatInt(at.Unix(), 10) }
