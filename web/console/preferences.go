package console

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // the binary may run where there is no zone database

	"redrive/internal/fault"
	"redrive/web/views"
)

const (
	preferencesCookie   = "redrive_preferences"
	preferencesLifetime = 400 * 24 * time.Hour // the most that browsers allow
)

func loadZone(name string) (*time.Location, error) {
	name = strings.ReplaceAll(strings.TrimSpace(name), " ", "_")
	for _, spelling := range []string{name, strings.ToUpper(name), titleCase(name)} {
		// "Local" is the server's zone, which no label could explain.
		if zone, err := time.LoadLocation(spelling); err == nil && name != "" && zone != time.Local {
			return zone, nil
		}
	}
	return nil, fault.New(fault.Invalid, "That is not a known time zone. Use a name such as Europe/Paris or UTC.")
}

// titleCase turns america/new_york into America/New_York.
func titleCase(name string) string {
	letters := []byte(strings.ToLower(name))
	for i, letter := range letters {
		if 'a' <= letter && letter <= 'z' && (i == 0 || letters[i-1] == '/' || letters[i-1] == '_') {
			letters[i] -= 'a' - 'A'
		}
	}
	return string(letters)
}

// parsePreferences reads the form and the cookie, which have the same fields.
func parsePreferences(values url.Values) (views.Preferences, error) {
	zone, err := loadZone(values.Get("zone"))
	theme := views.Theme(values.Get("theme"))
	if theme != views.ThemeLight && theme != views.ThemeDark {
		theme = views.ThemeSystem
	}
	return views.Preferences{Zone: zone, Theme: theme, Shortcuts: values.Get("shortcuts") == "true"}, err
}

func preferenceValues(p views.Preferences) url.Values {
	return url.Values{"zone": {p.Zone.String()}, "theme": {string(p.Theme)}, "shortcuts": {strconv.FormatBool(p.Shortcuts)}}
}

func storedPreferences(r *http.Request) views.Preferences {
	if cookie, err := r.Cookie(preferencesCookie); err == nil {
		values, _ := url.ParseQuery(cookie.Value) // what cannot be read is left out
		if preferences, err := parsePreferences(values); err == nil {
			return preferences
		}
	}
	return views.Preferences{Zone: time.UTC, Theme: views.ThemeSystem, Shortcuts: true}
}

func showMe(v *visit) error {
	if v.form.Problem == "" {
		maps.Copy(v.form.Values, preferenceValues(v.preferences))
	}
	return v.render(views.Me(v.who, v.form))
}

func savePreferences(v *visit) error {
	preferences, err := parsePreferences(v.form.Values)
	if err == nil {
		http.SetCookie(v.w, &http.Cookie{
			Name: preferencesCookie, Value: preferenceValues(preferences).Encode(),
			Path: cmp.Or(v.prefix, "/"), MaxAge: int(preferencesLifetime.Seconds()),
			HttpOnly: true, Secure: v.cfg.Console.URL.Scheme == "https", SameSite: http.SameSiteLaxMode,
		})
	}
	return v.conclude(err, showMe, cmp.Or(v.form.Get("return_to"), "/me"), views.DoneSaved)
}
