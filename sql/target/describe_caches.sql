-- On the target of a cold sweep: its means to take a table out of its caches. All of them are a superuser's.

CREATE FUNCTION _pgdyno.describe_caches() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('pgdyno.reply', jsonb_build_object('caches', jsonb_build_object(
        'buffercache_version', (SELECT string_to_array(coalesce(installed_version, default_version), '.')
                                FROM pg_available_extensions WHERE name = 'pg_buffercache'),
        'has_pgfincore', EXISTS (SELECT FROM pg_available_extensions WHERE name = 'pgfincore'),
        'may_flood_buffers', lower(current_setting('pgdyno.may_flood_buffers', true)) IN ('on', 'true', 'yes', '1'),
        'data_directory', current_setting('data_directory'),
        'lock_file_digest', encode(sha256(pg_read_binary_file('postmaster.pid')), 'hex')))::text, true);
END $$;
