package main

import (
	"strings"
	"testing"

	"github.com/pgdyno/pgdyno/internal/pgtest"
)

func TestThePrivateServerGetsNoSecretOfTheEnvironment(t *testing.T) {
	t.Parallel()
	c := localCLI(t).withEnv("PGPASSWORD="+passwordMarker, "DEPLOY_TOKEN="+passwordMarker, "TZ=Asia/Tokyo")
	environment := c.run("psql", "-XAtc", `CREATE TEMP TABLE seen (variable text); COPY seen FROM PROGRAM 'env'; TABLE seen`)
	pgtest.Contains(t, environment, "TZ=Asia/Tokyo")
	expectNone(t, "the server's environment", environment, passwordMarker)
}

func TestNoPasswordIsInTheArgumentsOfPsql(t *testing.T) {
	t.Parallel()
	source, reader := markedSource(t)
	url := strings.Replace(readerURL(source), "reader:"+readerPassword, reader.User+":"+passwordMarker, 1)
	for _, flags := range [][]string{{"--db", url}, {"-d", url}, {"-d" + url}, {"--dbname", url}, {"--dbname=" + url}} {
		arguments := cliOn(t, source).run(with(flags, "psql", "-XAt", "-c", "SELECT 'as ' || user", "-c", `\! tr '\0' ' ' </proc/$PPID/cmdline`)...)
		pgtest.Contains(t, arguments, "as "+reader.User, "--dbname")
		expectNone(t, "psql's command line", arguments, passwordMarker)
	}
}
