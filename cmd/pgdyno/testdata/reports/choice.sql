-- From the pgdyno sweep choice, measured on PostgreSQL 14.23.
-- Run it with psql -f, as the table's owner, and not in a transaction.
-- To follow it: pgdyno watch choice
-- If it stops, as at a lock timeout, run it again.
\set ON_ERROR_STOP on
\set AUTOCOMMIT on
SET statement_timeout = 0;
SET search_path = public;

-- Drops an invalid index of that name, if a failed concurrent build has left one. Blocks nothing.
SELECT 'DROP INDEX CONCURRENTLY ' || indexrelid::regclass
  FROM pg_index WHERE indexrelid = to_regclass('public.orders_customer_idx')
  AND indrelid = 'public.orders'::regclass AND NOT indisvalid
  AND NOT EXISTS (SELECT FROM pg_stat_progress_create_index JOIN pg_locks USING (pid)
                  WHERE datname = current_database() AND relation = indrelid) \gexec
SET lock_timeout = '2s';

-- Blocks writes. Takes about 0.002 s.
CREATE INDEX IF NOT EXISTS orders_customer_idx ON public.orders USING btree (customer);

-- Fails unless the index is valid. Blocks nothing.
DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_index WHERE indrelid = 'public.orders'::regclass
  AND indexrelid = 'public.orders_customer_idx'::regclass AND indisvalid
  AND NOT indisunique AND right(pg_get_indexdef(indexrelid), 22) = 'USING btree (customer)')
  THEN RAISE 'index not valid, or another has its name: rehearse again'; END IF; END $$;
