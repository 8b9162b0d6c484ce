-- On the target: what a copy in several pieces must know about its source before each piece.

CREATE OR REPLACE FUNCTION _pgdyno.survey_source() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('pgdyno.reply', jsonb_build_object(
        -- New files mean that the table was rewritten, and its rows are in other blocks.
        'source_files_now', (SELECT sum(pg_relation_filenode(to_regclass(leaf.name))::bigint)
                             FROM jsonb_array_elements_text(current_setting('pgdyno.request')::jsonb) leaf (name)),
        'snapshot_now', pg_current_snapshot())::text, true);
END $$;
