package connect_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/pgdyno/pgdyno/internal/connect"
	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestWithoutPassword(t *testing.T) {
	for conninfo, want := range map[string]string{
		"postgres://me@a:1,b:2/db?sslmode=require":             "postgres://me@a:1,b:2/db?sslmode=require",
		"postgresql:///db?host=/tmp":                           "postgresql:///db?host=/tmp",
		"postgres://me:p%40ss@[::1]/db":                        "postgres://me@[::1]/db",
		"postgres://a/db?pass%77ord=x&port=1&sslpassword=y":    "postgres://a/db?port=1",
		"host=a  dbname='b c'":                                 "host=a  dbname='b c'",
		`host=a password = 'x \' port=2' port=1 sslpassword=y`: "host=a port=1",
	} {
		if got, _, err := connect.WithoutPassword(conninfo); got != want || err != nil {
			t.Errorf("%s gave %q, %v", conninfo, got, err)
		}
	}
	for _, conninfo := range []string{"postgres://me:hu@sh@a/db", "postgres://me:hu/sh@a/db", "postgres://me:hush%zz@a", "password='hush", "host=a password=x hush",
		"postgres://me:hush@a:port/db", "host=a sslmode=often password=hush"} {
		if _, err := connect.Parse(conninfo); err == nil || strings.Contains(err.Error(), "hu") {
			t.Errorf("%s gave %v", conninfo, err)
		}
	}
}

func TestAnyPasswordIsTakenOutWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := "§" + rapid.StringOf(rapid.SampledFrom([]rune(`a§ '"\@/:?&=%#+`))).Draw(t, "password")
		escaped := strings.ReplaceAll(url.QueryEscape(password), "+", "%20")
		conninfo := rapid.SampledFrom([]string{
			"postgres://me:" + escaped + "@a/db", "postgres://me@a/db?password=" + escaped, "user=me password=" + connect.Quote(password) + " host=a dbname=db",
		}).Draw(t, "form")

		public, taken, err := connect.WithoutPassword(conninfo)
		if err != nil || taken != password || (public != "postgres://me@a/db" && public != "user=me host=a dbname=db") {
			t.Fatalf("%q, %q, %v", public, taken, err)
		}
		if config, err := connect.Parse(conninfo); err != nil || config.Password != password {
			t.Fatalf("the driver reads another password: %v", err)
		}
		if hidden := connect.HidePasswords(`unknown command "` + conninfo + `"`); strings.Contains(hidden, "§") || strings.Contains(hidden, "%C2") {
			t.Fatal(hidden)
		}
	})
}

// The store checks for those who come from psql. The command line must never send it what it would refuse as a secret.
func TestTheStoreTakesWhatIsLeftAndRefusesWhatIsTakenOut(t *testing.T) {
	db := pgtest.Store(t)
	for _, conninfo := range []string{
		"postgres://me:hush@a/db", "postgresql://a/db?password=hush", "postgres://a/db?pass%77ord=hush&port=1", "host=a password = 'hush'",
		"host=a sslpassword=hush", "host=a PASSWORD=hush", "host=a oauth_client_secret=hush", "postgres://a/db?scram_client_key=hush",
		"jdbc:postgresql://a/db?password=hush", "postgresql+psycopg://me:hush@a/db",
	} {
		if _, err := db.Try(`SELECT _pgdyno.target_for($1, 'target')`, conninfo); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("for %s the store says: %v", conninfo, err)
		}
		public, _, err := connect.WithoutPassword(conninfo)
		if said := fmt.Sprint(public, err); !connect.IsConninfo(conninfo) || strings.Contains(said, "hush") {
			t.Errorf("%s is taken for a name, or gives %s", conninfo, said)
		} else if err == nil {
			db.Expect(public, `SELECT conninfo FROM _pgdyno.target_for($1, 'target')`, public)
		}
	}
	for _, words := range []string{"store", "my clone", "a:b", "postgres", "host=a", " dbname = b", "postgres://a"} {
		db.Expect(fmt.Sprint(connect.IsConninfo(words)), `SELECT _pgdyno.is_conninfo($1)::text`, words)
	}
}
