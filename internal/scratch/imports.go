package scratch

import (
	"fmt"

	"github.com/pgdyno/pgdyno/internal/quote"
)

// droppingImports is the statement that takes away what revision 9 put beside a copy from another server: its
// schemas and its role and, with the last such copy, the extensions. A store that is upgraded may still list one.
func (t Table) droppingImports() string {
	return quote.Do(fmt.Sprintf(`
DECLARE
    prefix  text := %s;`, quote.Literal("pgdyno_"+t.Name)) + droppingImportsBody)
}

// An object that another rests on goes in a later pass. What still stays is named by DROP SCHEMA.
const droppingImportsBody = `
    schemas oid[] := ARRAY(SELECT oid FROM pg_namespace WHERE nspname ~ ('^' || prefix || '(_[0-9]+)?$'));
    object  text;
    is_done boolean := false;
BEGIN
    IF schemas = '{}' THEN
        RETURN;
    END IF;
    WHILE NOT is_done LOOP
        is_done := true;
        FOR object IN
            SELECT replace(found.type, 'composite ', '') || ' ' || found.identity
            FROM pg_depend, pg_identify_object(classid, objid, 0) found
            WHERE refclassid = 'pg_namespace'::regclass AND refobjid = ANY (schemas) ORDER BY objid DESC
        LOOP
            BEGIN
                EXECUTE 'DROP ' || object;
                is_done := false;
            EXCEPTION WHEN dependent_objects_still_exist OR syntax_error_or_access_rule_violation THEN
                NULL;
            END;
        END LOOP;
    END LOOP;
    EXECUTE 'DROP SCHEMA ' || array_to_string(schemas::regnamespace[], ', ');
    IF to_regrole(prefix) IS NOT NULL THEN
        EXECUTE format('DROP OWNED BY %1$I; DROP ROLE %1$I', prefix);
    END IF;

    IF to_regnamespace('pgdyno_extensions') IS NOT NULL
       AND NOT EXISTS (SELECT FROM pg_namespace WHERE nspname ~ '^pgdyno_t_[0-9a-f]{12}$') THEN
        EXECUTE concat((SELECT 'DROP EXTENSION ' || string_agg(quote_ident(extname), ', ') || '; '
                        FROM pg_extension WHERE extnamespace = to_regnamespace('pgdyno_extensions')),
                       'DROP SCHEMA pgdyno_extensions');
    END IF;
END`
