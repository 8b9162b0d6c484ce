package connect

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/pgdyno/pgdyno/internal/hint"
)

// The parsers' own messages quote the string, and with it the password.
var errMalformed = hint.With(errors.New("the connection string cannot be read"),
	"Write it like postgres://user@host/database or host=... dbname=..., and percent-encode @, / and the like in a URL's password.")

var (
	keywordStart = regexp.MustCompile(`^\s*\w+\s*=`)
	keywordPair  = regexp.MustCompile(`(?s)^\s*(\w+)\s*=\s*('(?:[^'\\]|\\.)*'|(?:[^\s'\\]|\\.)(?:[^\s\\]|\\.)*|$)`)
	anyScheme    = regexp.MustCompile(`^[a-zA-Z0-9+:]{1,40}://`)
	// The store would refuse these too, but only when it has seen them.
	otherSecret = regexp.MustCompile(`(?i)(?:^|[\s?&])(\w*(?:password|secret|_key))\s*=`)
	escaped     = regexp.MustCompile(`(?s)\\(.)`)
)

// IsConninfo tells a connection string from a name.
func IsConninfo(text string) bool {
	return anyScheme.MatchString(unwrapped(text)) || keywordStart.MatchString(text)
}

var wrappedURL = regexp.MustCompile(`^\s*(?:[A-Z_]+=)?["']?([a-zA-Z0-9+:]{1,40}://.*?)["']?\s*$`)

// unwrapped is a URL without what it may have been copied with: blanks, quotes, or a variable's name.
func unwrapped(conninfo string) string { return wrappedURL.ReplaceAllString(conninfo, "$1") }

func isURL(text string) bool {
	return strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://")
}

func isSecret(key string) bool { return key == "password" || key == "sslpassword" }

// WithoutPassword returns the connection string as it may be stored and shown, and the password
// that it held. A string without one comes back unchanged.
func WithoutPassword(conninfo string) (public, password string, err error) {
	if conninfo = unwrapped(conninfo); isURL(conninfo) {
		public, password, err = urlWithoutPassword(conninfo)
	} else {
		public, password, err = keywordsWithoutPassword(conninfo)
	}
	if key := otherSecret.FindStringSubmatch(public); key != nil {
		return "", "", hint.With(fmt.Errorf("the connection string has the key %s, which may hold a secret", key[1]),
			"pgdyno knows only password and sslpassword. Take it out.")
	}
	return public, password, err
}

func keywordsWithoutPassword(conninfo string) (public, password string, err error) {
	// Other tools' URLs begin with jdbc:postgresql:// or postgresql+psycopg://.
	if prefix := anyScheme.FindString(conninfo); prefix != "" {
		return "", "", hint.With(fmt.Errorf("a connection string cannot begin with %s", prefix),
			fmt.Sprintf("Write postgresql:// in place of %s.", prefix))
	}
	var kept []string
	found := false
	for rest := conninfo; strings.TrimSpace(rest) != ""; {
		pair := keywordPair.FindStringSubmatch(rest)
		if pair == nil {
			return "", "", errMalformed
		}
		rest = rest[len(pair[0]):]
		if !isSecret(pair[1]) {
			kept = append(kept, strings.TrimSpace(pair[0]))
			continue
		}
		found = true
		if value := pair[2]; pair[1] == "password" {
			if strings.HasPrefix(value, "'") {
				value = value[1 : len(value)-1]
			}
			password = escaped.ReplaceAllString(value, "$1")
		}
	}
	if !found {
		return conninfo, "", nil
	}
	return strings.Join(kept, " "), password, nil
}

// net/url would refuse a list of hosts and a socket's folder, and respell the rest.
func urlWithoutPassword(conninfo string) (public, password string, err error) {
	scheme, rest, _ := strings.Cut(conninfo, "://")
	public = scheme + "://"
	if end := strings.IndexAny(rest, "@/"); end >= 0 && rest[end] == '@' {
		var user string
		user, password, _ = strings.Cut(rest[:end], ":")
		public, rest = public+user+"@", rest[end+1:]
		if strings.Contains(user, "?") {
			return "", "", errMalformed
		}
	}
	place, query, _ := strings.Cut(rest, "?")
	// What is left of a password with a bare @ or / in it.
	if strings.Contains(place, "@") {
		return "", "", errMalformed
	}
	public += place
	kept := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		key, value, _ := strings.Cut(pair, "=")
		key, _ = url.PathUnescape(key)
		if key == "password" {
			password = value
		}
		return pair == "" || isSecret(key)
	})
	if len(kept) > 0 {
		public += "?" + strings.Join(kept, "&")
	}
	if password, err = url.PathUnescape(password); err != nil {
		return "", "", errMalformed
	}
	return public, password, nil
}

var passwords = regexp.MustCompile(`(://[^:/@\s]*:)\S*(@)|(password\s*=\s*)(?:'(?:[^'\\]|\\.)*'|[^\s&"]+)`)

// HidePasswords is for messages that may quote a connection string given in the wrong place.
func HidePasswords(message string) string {
	return passwords.ReplaceAllString(message, "${1}${3}***${2}")
}

// Quote makes text one value of a keyword connection string.
func Quote(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'"
}
