-- The comments of the views' columns. A name has one meaning, unless a view gives it its own.

DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT DISTINCT ON (c.oid, a.attnum)
               format('COMMENT ON COLUMN pgdyno.%I.%I IS %L', c.relname, a.attname, w.meaning)
        FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid JOIN (VALUES
    ('sweep', 'The sweep''s name.'),
    ('subject', 'The subject''s name: an ordering or an index.'),
    ('settings', 'The candidate''s settings, the fixed ones included.'),
    ('candidate', 'A short label for the settings.'),
    ('candidate_id', 'Names the candidate in the whole store. At full size it is its position in pgdyno.candidates.'),
    ('memory_kb', 'maintenance_work_mem in kB.'),
    ('table_rows', 'The rows of the table that is built on.'),
    ('heap_bytes', 'The table''s size without TOAST.'),
    ('toast_bytes', 'The size of the table''s TOAST.'),
    ('scratch_table', 'Its table on the target, while that exists.'),
    ('position', 'Sorts the rows as they were planned.'),
    ('error', 'Why it failed.'),
    ('hint', 'What to do about it.'),
    ('workers_launched', 'Parallel workers that took part, besides the leader.'),
    ('spilled', 'Whether memory did not suffice.'),
    ('sort_runs', 'Sorted runs written to disk; 0 for a sort in memory.'),
    ('merge_passes', 'Passes that merged the runs, the final merge included.'),
    ('graph_full_at', 'The row at which an HNSW graph stopped fitting in memory.'),
    ('temp_bytes', 'The peak size of the sort files.'),
    ('wal_bytes', 'WAL written during the build, by any session.'),
    ('index_bytes', 'The index''s size.'),
    ('cpu_seconds', 'CPU time of the leader and the workers.'),
    ('phases', 'Seconds by phase of the build.'),

    ('sweeps.name', 'The sweep''s name.'),
    ('target', 'The name of the server that is measured.'),
    ('sweeps.state', 'queued, running, paused, done, failed or cancelled.'),
    ('waiting_for', 'What keeps it from going on.'),
    ('trials_done', 'Trials that have an outcome, without warm-ups and interrupted attempts.'),
    ('trials_planned', 'Trials in all; the most that may be needed, if the sweep can stop early.'),
    ('step', 'What a runner is doing for it now.'),
    ('phase', 'The phase of the build under way.'),
    ('time_left', 'An estimate, from the trials so far.'),
    ('created_at', 'When it was enqueued.'),
    ('started_at', 'When it began, by the store''s clock.'),
    ('finished_at', 'When it ended, by the store''s clock.'),
    ('spent', 'The time of its own steps, which is what the budget counts.'),
    ('vary', 'The values to try, by setting; NULL if pgdyno chose them.'),
    ('sweeps.settings', 'The settings that are fixed for all trials.'),
    ('rounds', 'The rounds that were asked for; NULL to stop when the answer is clear.'),
    ('tolerance', 'Percent within which times count as equal.'),
    ('budget', 'The working time after which it answers with what it has.'),
    ('trial_timeout', 'A slower build ends as timed_out.'),
    ('unlogged', 'Whether scratch tables are unlogged.'),
    ('keep', 'Whether scratch tables stay until the sweep is dropped.'),
    ('seed', 'Decides the data, the samples and the order of trials.'),
    ('server_version', 'The target''s version of PostgreSQL.'),
    ('server_settings', 'The target''s own values of the settings that bear on a build.'),
    ('server', 'The target''s build, database and collation, and what the role may do there.'),
    ('disk_table_bytes', 'Disk for scratch tables at the peak.'),
    ('disk_index_bytes', 'Disk for indexes at the peak.'),
    ('disk_temp_bytes', 'Disk for sort files, if the sort spills.'),
    ('disk_wal_bytes', 'Disk for WAL, up to max_wal_size.'),
    ('total_wal_bytes', 'The WAL that the whole sweep writes, at most.'),
    ('sample', 'The largest sample that was allowed, as it was given.'),
    ('confirm', 'Whether the finalists are built at full size after the samples.'),
    ('arguments', 'The arguments of pgdyno.sweep() that repeat it, with presets and defaults applied.'),
    ('sweeps.source', 'The name of the server that has the table; NULL if that is the target.'),
    ('source_version', 'The source''s version of PostgreSQL.'),
    ('source_settings', 'The source''s values of the settings that bear on a build.'),
    ('is_migration', 'Whether ddl is a file, or more than one CREATE INDEX. pgdyno.statements() then lists it.'),

    ('targets.name', 'The target''s name.'),
    ('conninfo', 'Its connection string, never with a password; NULL for the store''s own database.'),
    ('problem', 'Why the last runner could not connect.'),
    ('leftovers', 'The scratch tables that could not be dropped, each with the reason.'),

    ('method', 'The index''s access method.'),
    ('definition', 'What follows the table''s name in CREATE INDEX.'),
    ('is_unique', 'Whether the index is UNIQUE.'),
    ('is_concurrent', 'Whether it is built CONCURRENTLY.'),
    ('source', 'The table that is copied; NULL for generated rows.'),
    ('copied_columns', 'The columns whose values are copied. On another server the others become filler.'),
    ('ordering', 'The physical order of generated rows.'),
    ('key', 'The type of generated keys.'),
    ('distinct_keys', 'How many generated keys differ; NULL if all do.'),
    ('collations', 'The collations of the index''s columns.'),
    ('is_forecast', 'Whether recommend() answers for it from samples, and not from builds at full size.'),
    ('needed_kb', 'An estimate of the memory in kB at which the build no longer spills.'),
    ('share', 'The part of the subject''s rows that is built on: 1, or less for a sample.'),

    ('baseline', 'Whether it is the build that the server would do by itself.'),
    ('chosen_for', 'Why pgdyno chose it, if vary was not given.'),
    ('candidates.state', 'active, dropped (too slow), failed, set_aside, or forecast (not built at full size).'),
    ('reason', 'Why it is not active.'),

    ('round', 'The round, from 1; 0 for a warm-up.'),
    ('warmup', 'Whether it is a warm-up, which does not count.'),
    ('outcome', 'ok, failed, timed_out, interrupted or skipped; NULL while it runs.'),
    ('seconds', 'CREATE INDEX through its commit, by the target''s clock, less waited_seconds.'),
    ('checkpointed', 'Whether a CHECKPOINT came before the build.'),
    ('outlier', 'Whether the time is far from the candidate''s others; NULL under five trials.'),
    ('workers_requested', 'Parallel workers that the server planned.'),
    ('checkpoint_inside', 'Whether a checkpoint ran during the build.'),
    ('overlapped', 'Whether another index build was seen meanwhile.'),
    ('waited_for_lock', 'Whether the build was seen waiting for a lock.'),
    ('waited_seconds', 'How long the build waited for other transactions.'),
    ('setup_seconds', 'The time of the drop and the checkpoint before the build.'),
    ('settings_in_effect', 'Settings as they were read back just before the build.'),
    ('attempt', 'Numbers all attempts in the order of their start.'),

    ('n', 'Timed trials.'),
    ('median_seconds', 'Their median.'),
    ('low_seconds', 'The lower end of an interval for the true median.'),
    ('high_seconds', 'The upper end of that interval.'),
    ('coverage', 'The chance that such an interval holds the true median, from 0 to 1.'),
    ('vs_fastest', 'The median over the smallest median of this subject and size.'),
    ('paired_ratio', 'The ratio to the fastest within rounds, which the choice goes by.'),
    ('outliers', 'Trials that are flagged as outliers. They are kept.'),
    ('results.phases', 'The median divided among the phases by their mean shares; the rest is in none of them.'),

    ('warnings.subject', 'The subject''s name; NULL if it is about the whole sweep.'),
    ('concerns', 'What it is about: the real build, or the rehearsal.'),
    ('code', 'The kind of warning, for programs.'),
    ('message', 'What was found.')
        ) w (name, meaning) ON w.name IN (a.attname, c.relname || '.' || a.attname)
        WHERE c.relnamespace = 'pgdyno'::regnamespace
          AND c.relname IN ('sweeps', 'targets', 'subjects', 'samples', 'candidates', 'trials', 'results', 'warnings')
        ORDER BY c.oid, a.attnum, length(w.name) DESC
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
