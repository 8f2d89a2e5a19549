package auth

import (
	"net/http"
	"time"

	"github.com/gorilla/sessions"

	"redrive/internal/config"
	"redrive/internal/vault"
)

const cookieValueKey = "value"

// jar keeps one string in each cookie.
type jar struct {
	store      *sessions.CookieStore
	namePrefix string
}

func newJar(console config.Console, v *vault.Vault) *jar {
	options := &sessions.Options{
		Path:     "/",
		HttpOnly: true,
		Secure:   console.URL.Scheme == "https",
		SameSite: http.SameSiteLaxMode, // Strict would withhold cookies on the way back from the OpenID provider
	}
	if prefix := console.Prefix(); prefix != "" {
		options.Path = prefix
	}
	namePrefix := "redrive_"
	switch {
	case options.Secure && options.Path == "/":
		namePrefix = "__Host-" + namePrefix
	case options.Secure:
		namePrefix = "__Secure-" + namePrefix
	}
	key := v.CookieKey()
	store := sessions.NewCookieStore(key[:len(key)/2], key[len(key)/2:])
	store.Options = options
	store.MaxAge(0) // the session's row and the flow's own expiry decide
	return &jar{store, namePrefix}
}

// get returns "" for a cookie that is absent or does not open.
func (j *jar) get(r *http.Request, name string) string {
	cookie, _ := j.store.New(r, j.namePrefix+name)
	value, _ := cookie.Values[cookieValueKey].(string)
	return value
}

func (j *jar) set(w http.ResponseWriter, r *http.Request, name, value string, lifetime time.Duration) error {
	cookie := sessions.NewSession(j.store, j.namePrefix+name)
	options := *j.store.Options
	options.MaxAge = int(lifetime.Seconds())
	cookie.Options = &options
	cookie.Values[cookieValueKey] = value
	return j.store.Save(r, w, cookie)
}

func (j *jar) clear(w http.ResponseWriter, name string) {
	options := *j.store.Options
	options.MaxAge = -1
	http.SetCookie(w, sessions.NewCookie(j.namePrefix+name, "", &options))
}
