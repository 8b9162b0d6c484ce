#!/bin/sh
# The steps of the Makefile beside it. What has happened is in state/:
#
#   built/NAME    a line for each build of indexes/NAME.sql, in any database: the OID, file and name that it got,
#                 and the server's libraries
#   done/NAME     the database of this run has one of those
#   failed/NAME   what psql said when it failed
#   libraries     a digest of the versions of the C library and of ICU on the server of this run
#   present       such a line for each index in the database of this run
#   running       the process of make, and when the plan's clock started
#
# No name has a space, so lists of names are split into words.
# shellcheck disable=SC2086,SC2013 source-path=SCRIPTDIR
set -u
export PGAPPNAME='pgdyno plan'

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

# The server greets each session with a warning of the mismatch, whose hint would have someone refresh too early.
sql() {
    { said=$(psql --no-psqlrc --no-password --quiet --no-align --tuples-only --dbname="$database" "$@" 2>&1 >&3); } 3>&1
    status=$?
    [ -z "$said" ] || printf '%s\n' "$said" | sed '/^WARNING: .* collation version mismatch$/,/^HINT: /d' >&2
    return $status
}

# Sets index, planned_start and planned_end.
describe() { { read -r _ index; read -r _ _ _ planned_start _ planned_end _; } <"indexes/$1.sql"; }

# Sets clock to h:mm:ss. It starts no process, as that would show among many short builds.
clock() {
    set -- $(($1 / 3600)) $(($1 / 60 % 60 + 100)) $(($1 % 60 + 100))
    clock=$1:${2#1}:${3#1}
}

# Sets count to the number of files that a pattern has matched.
count() { if [ -e "$1" ]; then count=$#; else count=0; fi; }

# Sets left to the names of the scripts that are not done. No name has a space.
find_left() {
    left=
    for name; do
        name=${name#indexes/}
        name=${name%.sql}
        [ ! -e "indexes/$name.sql" ] || [ -e "state/done/$name" ] || left="$left $name"
    done
}

check_versions() {
    [ ! -e versions.sql ] || sql --file=versions.sql ||
        fail 'Nothing was changed. Check DB. If that server is yet to be upgraded, do that first, and plan anew.'
}

ask_for_files() {
    sql --command="SELECT md5(concat(string_agg(pg_collation_actual_version(oid), ' ' ORDER BY oid)))
                   FROM (SELECT min(oid) AS oid FROM pg_catalog.pg_collation
                         WHERE collnamespace = 'pg_catalog'::regnamespace AND collversion IS NOT NULL
                         GROUP BY collprovider) one_of_each" >state/libraries &&
        read -r libraries <state/libraries &&
        sql --command="SELECT concat_ws('/', oid, pg_relation_filepath(oid), md5(relname)) || ' $libraries'
                       FROM pg_catalog.pg_class WHERE relkind IN ('i', 'I')" >state/present
}

# A build counts only while the database has that very index, so a trial on a clone does not count for production.
# Nor does one that came before an upgrade.
find_done() {
    mkdir -p state/built state/failed || exit 1
    ask_for_files || fail 'Nothing was changed. Check DB, and put any password in ~/.pgpass or PGPASSWORD.'
    rm -rf state/done && mkdir state/done || exit 1
    for mark in state/built/*; do
        name=${mark##*/}
        [ -e "indexes/$name.sql" ] && grep -qxFf "$mark" state/present && : >"state/done/$name"
    done
}

# The server goes on with a statement whose client was killed.
await_earlier_builds() {
    told=
    while sessions=$(sql --command="SELECT string_agg(pid::text, ', ') FROM pg_catalog.pg_stat_activity
                                    WHERE application_name = 'pgdyno build' AND datname = current_database()") &&
        [ -n "$sessions" ]; do
        [ -n "$told" ] || echo "Waiting for the builds of an earlier make, in the server's processes $sessions."
        told=yes
        sleep 1
    done
}

refuse_second_make() {
    if [ -s state/running ] && read -r earlier _ <state/running && [ "$earlier" != "$1" ] && kill -0 "$earlier" 2>/dev/null; then
        fail "make is running here already, as process $earlier. If that is something else, remove state/running."
    fi
}

begin() {
    refuse_second_make "$1"
    check_versions
    mkdir -p state && echo "$1 0" >state/running || exit 1
    await_earlier_builds 2>/dev/null
    rm -rf state/failed
    find_done
    count state/done/*
    resumed_at=0
    if [ "$count" -gt 0 ]; then
        find_left indexes/*.sql
        resumed_at=
        for name in $left; do
            describe "$name"
            [ "${resumed_at:-$planned_start}" -lt "$planned_start" ] || resumed_at=$planned_start
        done
        clock "${resumed_at:-0}"
        [ -z "$left" ] || echo "Done before: $count. The clock goes on from $clock of the plan."
    fi
    echo "$1 $(($(date +%s) - ${resumed_at:-0}))" >state/running
}

# Reads the lines in which psql says that a script has ended.
note_progress() {
    count indexes/*.sql
    total=$count
    read -r libraries <state/libraries
    while read -r word name files; do
        [ "$word" = built ] || continue
        echo "$files $libraries" >>"state/built/$name"
        : >"state/done/$name"
        describe "$name"
        count state/done/*
        clock "$planned_end"
        planned=$clock
        clock $(($(date +%s) - started))
        printf '[%d/%d] %s (planned %s) %s\n' "$count" "$total" "$clock" "$planned" "$index"
    done
}

# Runs scripts in one session. After one that fails, a new session takes the rest.
build() {
    find_left "$@"
    log=state/log.$$
    while [ -n "$left" ]; do
        # A make that was killed starts nothing more.
        read -r make started <state/running && [ "$make" = "${PGDYNO_PLAN_MAKE-}" ] && kill -0 "$make" 2>/dev/null || exit 0
        set -- --set=ON_ERROR_STOP=on --set=VERBOSITY=verbose \
            --command="SET application_name = 'pgdyno build'; SET client_min_messages = error"
        for name in $left; do
            set -- "$@" --file="indexes/$name.sql" --command="\\echo built $name :pgdyno_files"
        done
        sql "$@" 2>"$log" </dev/null | note_progress
        find_left $left
        set -- $left
        if [ $# -gt 0 ]; then
            mv "$log" "state/failed/$1"
            describe "$1"
            printf 'FAILED %s\n' "$index"
            shift
            left=$*
        fi
    done
    rm -f "$log"
}

# An application's statement that waits for one build holds up the other builds of its table. Alone, each gets its turn.
retry() {
    for failure in $(grep -ls ' 55P03: ' state/failed/*); do
        describe "${failure##*/}"
        printf 'Once more, after a lock timeout: %s\n' "$index"
        build "${failure##*/}"
    done
}

end() {
    read -r _ started <state/running
    rm -f state/running state/log.*
    find_left indexes/*.sql
    count indexes/*.sql
    if [ -z "$left" ]; then
        [ ! -e left_out.sql ] || sql --set=SHOW_CONTEXT=never --file=left_out.sql || fail "Other indexes are built: $count."
        echo "All indexes of the plan are built: $count."
        if [ -e refresh.sql ]; then
            echo 'To check the database and record the new versions of the collations, run the same with: make refresh'
        elif [ -e check.sql ]; then
            echo 'If a collation has changed, look for what else is wrong: run the same with make check'
        fi
        return
    fi
    set -- $left
    {
        echo "Not built: $# of $count."
        for name; do
            describe "$name"
            printf '  %s, in indexes/%s.sql\n' "$index" "$name"
            sed '/\.c:[0-9]*$/d; s/^psql:[^ ]*: //; s/^/      /' "state/failed/$name"
        done
    } >&2
    fail 'Remove the causes, and run make again: it does only what is left.' \
        'If an index has been dropped or renamed, remove its script.'
}

# For the steps after the builds. $1 names the marks of make unplanned, and $2 is the process of make.
# Writes state/rebuilt.sql, which tells a script the indexes that this plan has built in this database.
find_rebuilt() {
    [ -e check.sql ] || fail 'Nothing was changed. That takes a plan for all collated indexes of the database.'
    refuse_second_make "$2"
    check_versions
    find_done
    unplanned_marks=state/built/$1
    : >>"$unplanned_marks"
    find_left indexes/*.sql
    set -- $left
    [ $# -eq 0 ] || fail "Indexes that are not rebuilt yet: $#. Run make first."
    oids=$(for mark in state/built/*; do
        if [ -e "state/done/${mark##*/}" ] || [ "$mark" = "$unplanned_marks" ]; then cat "$mark"; fi
    done | grep -xFf state/present | cut -d/ -f1 | paste -s -d, -)
    echo "SET client_min_messages = error; SET pgdyno.rebuilt = '{$oids}';" >state/rebuilt.sql || exit 1
}

sql_with_rebuilt() { sql --set=ON_ERROR_STOP=on --set=SHOW_CONTEXT=never --file=state/rebuilt.sql "$@" </dev/null; }

check() {
    find_rebuilt "$@"
    sql_with_rebuilt --file=check.sql && echo 'Every collated index is rebuilt, and all rows fit the collations.'
}

unplanned() {
    find_rebuilt "$@"
    echo "$2 0" >state/running
    trap 'rm -f state/running' EXIT
    await_earlier_builds 2>/dev/null
    { sql_with_rebuilt --command="SET application_name = 'pgdyno build'" --file=unplanned.sql && echo ended; } | {
        while read -r word files index; do
            case $word in
            built) echo "$files $libraries" >>"$unplanned_marks" && printf 'Rebuilt %s\n' "$index" ;;
            ended) echo 'No collated index is left.' && exit 0 ;;
            esac
        done
        fail 'Remove the cause, and run make unplanned again: it does only what is left.'
    }
}

refresh() {
    [ -e refresh.sql ] || fail 'There is no version to record: that takes a plan for the whole database that found a mismatch.'
    find_rebuilt "$@"
    sql_with_rebuilt --file=refresh.sql && echo 'The new versions are recorded.'
}

[ -n "${PGDYNO_PLAN_DB-}" ] || fail 'Name the database: make DB=postgres://owner@host/database'
. ./password.sh
hide_password "$PGDYNO_PLAN_DB"
unset PGDYNO_PLAN_DB
step=$1
shift
"$step" "$@"
