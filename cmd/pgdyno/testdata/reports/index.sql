-- From the pgdyno sweep index, measured on PostgreSQL 14.23.
-- Run it with psql -f, as the table's owner, and not in a transaction.
-- To follow it: pgdyno watch index
-- If it stops, as at a lock timeout, run it again.
-- Warning: orders_pkey: Live writes and long transactions will add to the time of a concurrent build.
\set ON_ERROR_STOP on
\set AUTOCOMMIT on
SET statement_timeout = 0;
SET search_path = public;
SET lock_timeout = 0;

-- Makes sure that what the next statements drop is what a failed REINDEX has left. Blocks nothing.
DO $$ BEGIN IF EXISTS (SELECT FROM pg_stat_progress_create_index JOIN pg_locks USING (pid)
  WHERE datname = current_database() AND relation = 'public.orders'::regclass)
  THEN RAISE 'a build is under way'; END IF;
  IF EXISTS (SELECT FROM pg_index WHERE (indisvalid OR indrelid <> 'public.orders'::regclass)
  AND indexrelid IN (to_regclass('public.orders_pkey_ccnew'), to_regclass('public.orders_pkey_ccold')))
  THEN RAISE 'an index to drop is no leftover'; END IF; END $$;

-- Blocks nothing.
DROP INDEX CONCURRENTLY IF EXISTS public.orders_pkey_ccnew;

-- Blocks nothing.
DROP INDEX CONCURRENTLY IF EXISTS public.orders_pkey_ccold;

-- Blocks nothing. Takes about 0.002 s.
REINDEX INDEX CONCURRENTLY public.orders_pkey;

-- Fails unless the index is valid. Blocks nothing.
DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_index WHERE indrelid = 'public.orders'::regclass
  AND indexrelid = 'public.orders_pkey'::regclass AND indisvalid)
  THEN RAISE 'index not valid'; END IF; END $$;
