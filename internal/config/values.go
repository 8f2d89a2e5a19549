package config

import (
	"cmp"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

var (
	namePattern  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	quantity     = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-z]*)\s*`)

	timeUnits = unitTable(map[string]time.Duration{
		"ms":                        time.Millisecond,
		"s sec secs second seconds": time.Second,
		"m min mins minute minutes": time.Minute,
		"h hr hrs hour hours":       time.Hour,
		"d day days":                day,
		"w week weeks":              7 * day,
		"y year years":              year,
	})
	// Sizes are binary, so that "25MB" admits everything that a provider calls 25 MB.
	sizeUnits = map[string]float64{"": 1, "b": 1, "kb": 1 << 10, "kib": 1 << 10, "mb": 1 << 20, "mib": 1 << 20}
)

func unitTable(spellings map[string]time.Duration) map[string]float64 {
	units := map[string]float64{}
	for names, size := range spellings {
		for name := range strings.FieldsSeq(names) {
			units[name] = float64(size)
		}
	}
	return units
}

// measure adds up numbers with units, such as "1d 12h". It returns 0 for anything else.
func measure(value tomlValue, units map[string]float64) float64 {
	total := 0.0
	for text := strings.ToLower(literal(value)); text != ""; {
		match := quantity.FindStringSubmatch(text)
		if match == nil || units[match[2]] == 0 || match[2] == "" && (total > 0 || match[0] != text) {
			return 0
		}
		n, _ := strconv.ParseFloat(match[1], 64) // out of range, it is infinite, which no caller accepts
		total, text = total+n*units[match[2]], text[len(match[0]):]
	}
	return total
}

func (t *table) duration(key string, fallback, most time.Duration) time.Duration {
	if value, present := t.get(key); present {
		return cmp.Or(t.asDuration(key, value, most), fallback)
	}
	return fallback
}

func (t *table) asDuration(key string, value tomlValue, most time.Duration) time.Duration {
	switch n := measure(value, timeUnits); {
	case n < float64(time.Millisecond):
		t.fail(key, `has %s, which is not a length of time above zero; write it like "30s", "10m", "6h" or "30d"`, quote(literal(value)))
	case n > float64(most):
		t.fail(key, "must be at most %s", FormatDuration(most))
	default:
		return time.Duration(n)
	}
	return 0
}

// FormatDuration writes d as the configuration would, in its largest whole unit.
func FormatDuration(d time.Duration) string {
	for _, unit := range []string{"d", "h", "m"} {
		if size := time.Duration(timeUnits[unit]); d >= size && d%size == 0 {
			return strconv.FormatInt(int64(d/size), 10) + unit
		}
	}
	return d.String()
}

func (t *table) size(key string, fallback, most int64) int64 {
	value, present := t.get(key)
	if n := measure(value, sizeUnits); n >= 1<<10 && n <= float64(most) {
		return int64(n)
	}
	if present {
		t.fail(key, `must be a size from "1KB" to "%dMB"`, most>>20)
	}
	return fallback
}

func (t *table) checkName(key, name string) {
	if !namePattern.MatchString(name) {
		t.fail(key, "needs a name of at most 40 letters, digits, - and _, because it appears in URLs")
	}
}

// path resolves a path against the configuration file's directory.
func (f *file) path(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(f.name), path)
	}
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

// secret resolves the text under key and tells the scrubber of it.
func (t *table) secret(key, text string) string {
	secret := t.resolve(key, text)
	t.file.secrets = append(t.file.secrets, secret)
	return secret
}

// resolve follows an "env:NAME" or "file:PATH" reference. Any other text stands for itself.
func (t *table) resolve(key, text string) string {
	kind, name, _ := strings.Cut(text, ":")
	name = strings.TrimSpace(name)
	var value, origin string
	switch canonical(kind) {
	case "env":
		if !variableName.MatchString(name) {
			t.fail(key, `needs a variable's name after "env:", such as "env:WEBHOOK_SECRET"`)
			return ""
		}
		value, origin = os.Getenv(name), "the environment variable "+unsecret(name)
	case "file":
		content, err := os.ReadFile(t.file.path(name))
		if err == nil {
			content, err = withoutBOM(content)
		}
		if err != nil {
			t.fail(key, "names a file that cannot be read (%s); a relative path starts at the configuration's directory", unsecret(err.Error()))
			return ""
		}
		value, origin = string(content), "the file "+unsecret(name)
	default:
		if strings.HasPrefix(text, "${") {
			t.fail(key, `is not expanded; write "env:NAME" to read an environment variable`)
			return ""
		}
		return text
	}
	switch value = strings.TrimSpace(value); {
	case value == "":
		t.fail(key, "needs %s, which is not set or is empty", origin)
	case strings.ContainsFunc(value, isControl):
		t.fail(key, "needs %s to hold one line, and nothing but the value", origin)
		return ""
	}
	return value
}

// httpURL parses the text under key. It never quotes it: a URL can hold a secret.
func (t *table) httpURL(key, text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || !validPort(cmp.Or(u.Port(), "80")) {
		if text != "" {
			t.fail(key, `must be a whole http or https URL, such as "https://app.example.com/path"`)
		}
		return nil
	}
	return u
}

func validPort(port string) bool {
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}
